"""Operators that read a picture between its pixels."""

import pytest
import torch
import torch.nn.functional as F
from agreement import check_everywhere
from harness import Lambda, function
from torch import rand, randn
from torchvision.ops import DeformConv2d, roi_align


def aligned_regions():
    def body(x, boxes):
        return (
            roi_align(x, boxes, (3, 2), sampling_ratio=2),
            roi_align(x, boxes, 3, spatial_scale=0.5, sampling_ratio=0, aligned=True),
            roi_align(x, boxes, (2, 7)),
        )

    # Whole sizes that the bins divide, a box far beyond the picture, one outside it, an empty one and a reversed one.
    hard = [[0, 1, 2, 15, 8], [1, -30.25, -9.5, 60, 41], [2, 40, 40, 50, 50], [1, 5, 5, 5, 5], [0, 9, 9, 4, 3]]
    corners = rand(4, 2) * 10
    usual = torch.cat([torch.tensor([[2.0], [0], [1], [2]]), corners, corners + rand(4, 2) * 9], 1)
    return function(body), [(randn(3, 4, 14, 18), torch.cat([torch.tensor(hard), (usual * 32).round() / 32]))]


def deformable_convolutions():
    def body(m, x, offsets, mask):
        return m.grouped(x, offsets, mask), m.plain(x, offsets[:, :2, :1, :1].expand(2, 2, 40, 60))

    layers = {
        "grouped": DeformConv2d(8, 6, (3, 2), (2, 3), (1, 2), (1, 2), 2),
        "plain": DeformConv2d(8, 4, 1, bias=False),
    }
    # More pixels than fp16 can count, and four offset groups.
    return Lambda(body, **layers), [(randn(2, 8, 40, 60), randn(2, 48, 20, 21) * 3, rand(2, 24, 20, 21))]


def resized_bytes():
    def body(x):
        return [
            F.interpolate(x, size, mode=mode, antialias=antialias)
            for mode in ("bilinear", "bicubic")
            for size, antialias in [((29, 7), False), ((5, 31), True)]
        ] + [F.interpolate(x, scale_factor=1.7, mode="bicubic", align_corners=True)]

    edges = (rand(1, 3, 16, 12) > 0.5).to(torch.uint8) * 255
    return function(body), [(edges,), (torch.randint(256, edges.shape, dtype=torch.uint8),)]


def test_roi_align_agrees_with_torchvision(tmp_path, stock):
    check_everywhere(*aligned_regions(), tmp_path, stock, {"fp16": 38, "16a8w": 35})


@pytest.mark.slow
def test_deform_conv2d_agrees_with_torchvision(tmp_path, stock):
    check_everywhere(*deformable_convolutions(), tmp_path, stock, {"fp16": 45, "16a8w": 35})


@pytest.mark.slow
def test_resized_bytes_equal_pytorchs(tmp_path, stock):
    check_everywhere(*resized_bytes(), tmp_path, stock, {"fp16": 90})
