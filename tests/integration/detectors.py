"""A small detector that needs no training: it finds squares of red, green and blue. Each head gives its own outputs."""

import json
import random

import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn import functional

SIZE = 64
CELL = 32
# COCO's ids have gaps.
CATEGORIES = [1, 5, 9]
ANCHOR_COUNT = sum((SIZE // stride) ** 2 for stride in (8, 16, 32))


class Squares(nn.Module):
    """Each quarter of the image has one prediction, from the centre and the area of its colours."""

    def __init__(self, head):
        super().__init__()
        self.head = head
        self.colours = nn.Conv2d(3, 3, 1, bias=False)
        self.colours.weight.data = (1.5 * torch.eye(3) - 0.5)[..., None, None]
        places = torch.arange(SIZE) + 0.5
        self.register_buffer("across", places.expand(1, 1, SIZE, SIZE).clone())
        self.register_buffer("down", self.across.transpose(2, 3).clone())

    def forward(self, image):
        colours = self.colours(image).relu()
        any_colour = colours.sum(1, keepdim=True)
        shares = functional.avg_pool2d(colours, CELL).flatten(2).transpose(1, 2)
        share, x, y = (
            functional.avg_pool2d(each, CELL).reshape(1, 4, 1)
            for each in (any_colour, any_colour * self.across, any_colour * self.down)
        )
        side = (share + 0.01).sqrt() * CELL
        centre = torch.cat([x, y], 2) / (share + 0.001)
        boxes = torch.cat([centre, side, side], 2)
        corners = torch.cat([centre - side / 2, centre + side / 2], 2)
        logits = 24 * shares - 2
        scores = logits.sigmoid()
        if self.head == "detr":
            return torch.cat([logits, 3 - 24 * share], 2), boxes / SIZE
        if self.head == "detr_sigmoid":
            return logits, boxes / SIZE
        if self.head == "boxes":
            return corners, scores.amax(2), scores.argmax(2)
        if self.head == "rows":
            return torch.cat([corners, scores.amax(2, True), scores.argmax(2, True).float()], 2)
        # Each anchor has a weaker twin, which NMS must remove.
        twins = torch.cat([torch.cat([boxes, scores], 2), torch.cat([boxes + 0.25, 0.99 * scores], 2)], 1)
        if self.head == "yolov8":
            return functional.pad(twins, (0, 0, 0, ANCHOR_COUNT - 8)).transpose(1, 2)
        rows = torch.cat([twins[..., :4], torch.full((1, 8, 1), 0.9), twins[..., 4:]], 2)
        return functional.pad(rows, (0, 0, 0, 3 * ANCHOR_COUNT - 8))


def save_detector(file, head):
    torch.export.save(torch.export.export(Squares(head), (torch.rand(1, 3, SIZE, SIZE),)), file)
    return file


def save_photos(folder, count):
    """Saves photos that need a letterbox, with their annotations as coco.json and in labels/."""
    choose = random.Random(0)
    coco = {"images": [], "annotations": [], "categories": [{"id": each} for each in CATEGORIES]}
    for name in ("photos", "labels"):
        (folder / name).mkdir()
    for number in range(count):
        width, height = (200, 150) if number % 2 else (120, 160)
        photo, lines = Image.new("RGB", (width, height), "grey"), []
        for quarter in choose.sample(range(4), 2):
            colour, side = choose.randrange(3), choose.randint(36, 54)
            left = width // 2 + (3 if quarter % 2 else -3 - side)
            top = height // 2 + (3 if quarter // 2 else -3 - side)
            fill = tuple(255 * (channel == colour) for channel in range(3))
            ImageDraw.Draw(photo).rectangle([left, top, left + side - 1, top + side - 1], fill)
            # Annotations are never exact.
            side *= choose.uniform(0.9, 1.1)
            box = {"bbox": [left, top, side, side], "area": side**2, "iscrowd": 0, "category_id": CATEGORIES[colour]}
            coco["annotations"].append(box | {"id": len(coco["annotations"]) + 1, "image_id": 100 + number})
            shares = [(left + side / 2) / width, (top + side / 2) / height, side / width, side / height]
            lines.append(" ".join(map(str, [colour, *shares])))
        photo.save(folder / f"photos/{number}.png")
        (folder / f"labels/{number}.txt").write_text("\ufeff" + "\r\n".join(lines))
        coco["images"].append({"id": 100 + number, "file_name": f"{number}.png", "width": width, "height": height})
    (folder / "coco.json").write_text(json.dumps(coco))
    return coco
