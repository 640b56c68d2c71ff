"""Detectors' heads, box geometry and other pixel coordinates."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randint, randn

from . import Case, Model, padding_mask, uniform


def random_boxes(count: int, smallest: float, largest: float) -> Tensor:
    corner = uniform(0, 900, count, 2)
    return torch.cat([corner, corner + uniform(smallest, largest, count, 2)], -1)


def overlap(a: Tensor, b: Tensor, epsilon: float = 0) -> Tensor:
    """Intersection over union, of boxes that broadcast against each other."""
    common = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0)
    shared, first, second = (s[..., 0] * s[..., 1] for s in (common, a[..., 2:] - a[..., :2], b[..., 2:] - b[..., :2]))
    return shared / (first + second - shared + epsilon)


def boxes_and_scores_in_one_tensor() -> Case:
    """Pixels up to 640 and scores near 0.01 are joined, transposed and parted again. ultralytics/ultralytics#1683"""

    def body(m: Any, features: Tensor) -> tuple[Tensor, Tensor]:
        bins, logits = m.head(features).flatten(2).split([64, 8], 1)
        sides = (bins.view(1, 4, 16, 400).softmax(2) * torch.arange(16.0)[:, None]).sum(2)
        low, high = m.anchors - sides[:, :2], m.anchors + sides[:, 2:]
        joined = torch.cat([torch.cat([(low + high) / 2, high - low], 1) * 32, (logits - 6).sigmoid()], 1)
        boxes, scores = joined.transpose(1, 2).split([4, 8], -1)
        return boxes, scores.amax(-1)

    anchors = torch.cartesian_prod(torch.arange(20.0), torch.arange(20.0)).flip(1).T.contiguous() + 0.5
    return Model(body, head=nn.Conv2d(8, 72, 1), anchors=anchors), lambda: (randn(1, 8, 20, 20) * 1.5,)


def best_detections_by_flat_index() -> Case:
    """An index up to 168,000 is split into an anchor and a class, and the class travels as a float beside the box.

    THU-MIG/yolov10#494, ultralytics/ultralytics#24510
    """

    def body(m: Any, boxes: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores, index = logits.sigmoid().flatten(1).topk(10)
        chosen = (boxes * 320).gather(1, (index // 80)[..., None].expand(1, 10, 4))
        rows = torch.cat([chosen, scores[..., None], (index % 80)[..., None].float()], -1)
        return rows[..., :4], rows[..., 4], rows[..., 5].long()

    def draw() -> tuple[Tensor, Tensor]:
        logits = randn(2100 * 80) - 9
        logits[torch.randperm(2100 * 80)[:10]] = torch.linspace(-2, 2.5, 10) + uniform(0, 0.2, 10)
        return torch.rand(1, 2100, 4), logits.view(1, 2100, 80)

    return Model(body), draw


def overlap_of_large_boxes() -> Case:
    """Areas in a full HD frame range from 100 to a million. pytorch/vision#3383"""

    def draw() -> tuple[Tensor, Tensor]:
        tracks = torch.cat([random_boxes(16, 10, 40), random_boxes(16, 300, 1000)])
        return tracks, tracks + randn(32, 4) * (tracks[:, 2:] - tracks[:, :2]).repeat(1, 2) * 0.08

    return Model(lambda m, tracks, found: overlap(tracks[:, None], found)), draw


def suppression_with_class_offsets() -> Case:
    """Each class moves its boxes by 2,000 pixels, so coordinates up to 160,000 must keep single pixels.

    MultimediaTechLab/YOLO#234
    """

    def body(m: Any, boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
        moved = boxes + classes[:, None].float() * 2000
        return scores * torch.exp(-2 * overlap(moved[:, None], moved).triu(1).amax(0) ** 2)

    def draw() -> tuple[Tensor, Tensor, Tensor]:
        boxes = random_boxes(12, 40, 160).repeat(4, 1) + randn(48, 4) * 4
        return boxes, uniform(0.3, 1, 48).sort(descending=True).values, randint(80, (12,)).repeat(4)

    return Model(body), draw


def complete_overlap_of_equal_boxes() -> Case:
    """For two equal boxes, the weight of the aspect term is 0 over an epsilon. ultralytics/yolov5#2376"""

    def body(m: Any, a: Tensor, b: Tensor) -> Tensor:
        iou = overlap(a, b, 1e-7)
        hull = torch.maximum(a[:, 2:], b[:, 2:]) - torch.minimum(a[:, :2], b[:, :2])
        shift = (a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]) / 2
        first, second = (torch.atan((x[:, 2] - x[:, 0]) / (x[:, 3] - x[:, 1] + 1e-7)) for x in (a, b))
        aspect = 4 / math.pi**2 * (first - second) ** 2
        distance = shift.pow(2).sum(-1) / (hull.pow(2).sum(-1) + 1e-7)
        return iou - distance - aspect * (aspect / (1 - iou + aspect + 1e-7))

    def draw() -> tuple[Tensor, Tensor]:
        boxes = random_boxes(64, 60, 300) / 32
        return boxes, boxes + randn(64, 4) * 0.25 * (torch.rand(64, 1) > 0.3)

    return Model(body), draw


def scores_above_a_deep_background() -> Case:
    """Background logits fall to -200, while the few scores that matter come from logits near 0.

    airockchip/rknn_model_zoo#450
    """

    def body(m: Any, features: Tensor) -> tuple[Tensor, Tensor]:
        scores = m.classes(F.silu(features)).sigmoid()
        return scores, scores.sum(1, keepdim=True).clamp(0, 1)

    def draw() -> tuple[Tensor]:
        features = randn(1, 16, 20, 20)
        features[:, 0] = uniform(3, 40, 20, 20) * (torch.rand(20, 20) > 0.03)
        return (features,)

    classes = nn.Conv2d(16, 80, 1)
    with torch.no_grad():
        classes.weight.mul_(5)[:, 0] = -5
        nn.init.constant_(classes.get_parameter("bias"), -5)
    return Model(body, classes=classes), draw


def flow_warp_of_a_wide_frame() -> Case:
    """A normalized coordinate must tell parts of a pixel apart, in rows of 2,560 pixels. hzwer/ECCV2022-RIFE#188"""

    def body(m: Any, frame: Tensor, flow: Tensor) -> Tensor:
        grid = m.identity + (flow / m.half_size).permute(0, 2, 3, 1)
        return F.grid_sample(frame, grid, padding_mode="border", align_corners=True)

    def draw() -> tuple[Tensor, Tensor]:
        frame = F.interpolate(randn(1, 1, 4, 1280), (8, 2560), mode="bilinear")
        return frame, F.interpolate(randn(1, 2, 2, 40) * 2, (8, 2560), mode="bilinear")

    identity = F.affine_grid(torch.eye(2, 3)[None], [1, 1, 8, 2560], align_corners=True)
    return Model(body, identity=identity, half_size=torch.tensor([2559 / 2, 7 / 2]).view(2, 1, 1)), draw


def sine_positions_from_a_padding_mask() -> Case:
    """Cumulative sums of a mask are divided by their totals, which are only an epsilon in padded rows.

    huggingface/transformers#47238
    """

    def body(m: Any, real: Tensor) -> Tensor:
        rows, columns = real.cumsum(1, dtype=torch.float32), real.cumsum(2, dtype=torch.float32)
        places = torch.stack([rows / (rows[:, -1:] + 1e-6), columns / (columns[:, :, -1:] + 1e-6)], -1)
        angles = places[..., None] * 2 * math.pi / m.periods
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(3).permute(0, 3, 1, 2)

    model = Model(body, periods=10000 ** (torch.arange(8) / 8))
    return model, lambda: (padding_mask(1, 25, 12)[:, :, None] & padding_mask(1, 42, 20)[:, None],)


CASES = [
    boxes_and_scores_in_one_tensor,
    best_detections_by_flat_index,
    overlap_of_large_boxes,
    suppression_with_class_offsets,
    complete_overlap_of_equal_boxes,
    scores_above_a_deep_background,
    flow_warp_of_a_wide_frame,
    sine_positions_from_a_padding_mask,
]
