"""Attention with masks, large logits and far positions."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randint, randn

from . import Case, Model, padding_mask, uniform


def heads(x: Tensor, count: int) -> Tensor:
    return torch.unflatten(x, -1, (count, -1)).transpose(1, 2)


def causal_and_padding_masks_added() -> Case:
    """Two masks of the lowest float add up to minus infinity, and left padding masks whole rows.

    huggingface/transformers#27114
    """
    lowest = torch.finfo(torch.float32).min

    def body(m: Any, x: Tensor, real: Tensor) -> Any:
        q, k, v = (heads(part, 2) for part in m.qkv(x).chunk(3, -1))
        mask = m.causal + (1.0 - real[:, None, None].float()) * lowest
        mixed = (q @ k.transpose(2, 3) / 8**0.5 + mask).softmax(-1) @ v
        return m.out(mixed.transpose(1, 2).flatten(2)) * real[..., None]

    causal = torch.full((96, 96), lowest).triu(1)
    model = Model(body, qkv=nn.Linear(16, 48), out=nn.Linear(16, 16), causal=causal)
    return model, lambda: (randn(1, 96, 16) * 2, padding_mask(1, 96, 30).flip(1).long())


def queries_that_may_see_no_key() -> Case:
    """A boolean mask leaves padded queries without a key, for which PyTorch answers 0. pytorch/pytorch#103749"""

    def body(m: Any, x: Tensor, real: Tensor) -> Tensor:
        q, k, v = (heads(part, 2) for part in m.qkv(x).chunk(3, -1))
        near = (torch.arange(64)[:, None] - torch.arange(64)).abs() <= 8
        allowed = near & real[:, None, :, None] & real[:, None, None, :]
        return F.scaled_dot_product_attention(q, k, v, allowed)

    return Model(body, qkv=nn.Linear(16, 48)), lambda: (randn(2, 64, 16) * 2, padding_mask(2, 64, 20))


def logits_that_overflow_before_scaling() -> Case:
    """A query meets its key with a product near 100,000, and only then is it scaled. ultralytics/ultralytics#24990"""

    def body(m: Any, q: Tensor, k: Tensor, v: Tensor) -> Any:
        return m.out((q @ k.transpose(1, 2) * 0.125).softmax(-1) @ v)

    def draw() -> tuple[Tensor, Tensor, Tensor]:
        keys = randn(1, 100, 64) * 40
        return keys[:, torch.randperm(100)] + randn(1, 100, 64) * 4, keys, randn(1, 100, 8)

    return Model(body, out=nn.Linear(8, 8)), draw


def keys_with_a_large_bias() -> Case:
    """A bias of hundreds in the keys shifts each row of logits, whose small differences decide the result.

    huggingface/transformers#33317
    """

    def body(m: Any, x: Tensor) -> Tensor:
        q, k, v = heads(m.q(x), 4), heads(m.k(x), 2), heads(m.v(x), 2)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    k = nn.Linear(16, 32)
    with torch.no_grad():
        k.bias[[7, 15, 23, 31]] = torch.tensor([420.0, -260, 310, 150])
    return Model(body, q=nn.Linear(16, 64), k=k, v=nn.Linear(16, 32)), lambda: (randn(1, 48, 16) * 2.5,)


def rotary_angles_at_far_positions() -> Case:
    """Positions up to 32,768 are multiplied by frequencies inside the model. EleutherAI/gpt-neox#1003"""

    def body(m: Any, x: Tensor, positions: Tensor) -> Tensor:
        angles = (positions[..., None].float() * m.frequencies).repeat(1, 1, 2)
        q = m.q(x)
        return torch.addcmul(q * angles.cos(), torch.cat([-q[..., 16:], q[..., :16]], -1), angles.sin())

    model = Model(body, q=nn.Linear(16, 32), frequencies=10000 ** -(torch.arange(16) / 16))
    return model, lambda: (randn(1, 32, 16), randint(2048, 32736, (1, 1)) + torch.arange(32))


def state_space_decay_from_cumulative_sums() -> Case:
    """Decays are exponentials of differences between sums that reach -2,000, under a causal mask.

    vllm-project/vllm#37501
    """

    def body(m: Any, x: Tensor, steps: Tensor) -> Any:
        totals = (F.softplus(steps) * m.rates).cumsum(-1)
        gaps = (totals[..., None] - totals[..., None, :]).masked_fill(~m.earlier, -torch.inf)
        return gaps.exp() @ x

    earlier = torch.ones(128, 128, dtype=torch.bool).tril()
    model = Model(body, rates=torch.tensor([[-1.0], [-16.0]]), earlier=earlier)
    return model, lambda: (randn(2, 128, 8), uniform(-7, -3, 2, 128) + (torch.rand(2, 128) > 0.9) * 14)


CASES = [
    causal_and_padding_masks_added,
    queries_that_may_see_no_key,
    logits_that_overflow_before_scaling,
    keys_with_a_large_bias,
    rotary_angles_at_far_positions,
    state_space_decay_from_cumulative_sums,
]
