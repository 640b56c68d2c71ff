"""Norms and activations at the ends of fp16's range."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

from . import Case, Model, padding_mask, uniform


def residual_stream_beyond_half_precision() -> Case:
    """Large norm weights drive the residual stream past 100,000, and the last norm brings it back.

    huggingface/transformers#36832, cactus-compute/cactus#503
    """

    def norm(x: Tensor, weight: Tensor | float = 0) -> Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * (1 + weight)

    def body(m: Any, x: Tensor) -> Tensor:
        for up, down, weight in zip(m.ups, m.downs, m.weights, strict=True):
            gate, value = up(norm(x)).chunk(2, -1)
            x = x + norm(down(F.gelu(gate, approximate="tanh") * value), weight)
        return norm(x)

    ups = nn.ModuleList(nn.Linear(32, 128, bias=False) for _ in range(2))
    downs = nn.ModuleList(nn.Linear(64, 32, bias=False) for _ in range(2))
    model = Model(body, ups=ups, downs=downs, weights=uniform(5000, 35000, 2, 32))
    return model, lambda: (randn(1, 16, 32) * 10000,)


def layer_norm_written_out_over_channels() -> Case:
    """Deviations of up to 2,000 are squared at some pixels, and deviations near 5 at the rest.

    facebookresearch/ConvNeXt#80
    """

    def body(m: Any, x: Tensor) -> Any:
        centred = x - x.mean(1, keepdim=True)
        normal = centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)
        return m.down(m.weight * normal + m.bias)

    model = Model(body, weight=uniform(0.5, 2, 48, 1, 1), bias=randn(48, 1, 1) * 0.1, down=nn.Conv2d(48, 16, 2, 2))
    return model, lambda: (randn(1, 48, 14, 14) * torch.where(torch.rand(14, 14) > 0.95, 600, 5),)


def unit_vectors_of_padded_tokens() -> Case:
    """Padded tokens are zero vectors, which only an epsilon of 1e-12 keeps from 0 / 0. pytorch/pytorch#32137"""

    def body(m: Any, query: Tensor, passages: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        tokens = F.normalize(m.project(passages) * real[..., None], dim=-1)
        similarity = tokens @ F.normalize(m.project(query), dim=-1).T
        return tokens, similarity.amax(1).sum(-1)

    def draw() -> tuple[Tensor, Tensor, Tensor]:
        return randn(8, 16), randn(2, 180, 16) * 10 ** uniform(-2, 1, 2, 180, 1), padding_mask(2, 180, 40)

    return Model(body, project=nn.Linear(16, 32, bias=False)), draw


def instance_norm_of_raw_scans() -> Case:
    """Scanner units give variances near 250,000 over 16,384 voxels. ml-explore/mlx#4228"""
    layers = nn.Conv3d(1, 2, 1), nn.InstanceNorm3d(2, affine=True), nn.LeakyReLU()
    nn.init.uniform_(layers[0].weight, 0.7, 1)

    def draw() -> tuple[Tensor]:
        return (torch.where(torch.rand(1, 1, 16, 32, 32) > 0.4, 40, -1000) + randn(1, 1, 16, 32, 32) * 200,)

    return nn.Sequential(*layers), draw


def mish_and_pooling_of_large_activations() -> Case:
    """Activations up to 60 overflow the exponentials inside Mish and a cumulative log-sum-exp.

    apple/coremltools#2687, apple/coreai-torch#21
    """

    def body(m: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = F.mish(m.conv(x))
        return hidden, hidden.flatten(2).logcumsumexp(-1)

    return Model(body, conv=nn.Conv2d(4, 8, 3, padding=1)), lambda: (randn(1, 4, 19, 19) * 25,)


CASES = [
    residual_stream_beyond_half_precision,
    layer_norm_written_out_over_channels,
    unit_vectors_of_padded_tokens,
    instance_norm_of_raw_scans,
    mish_and_pooling_of_large_activations,
]
