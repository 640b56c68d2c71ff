"""Loops and branches, which import unrolls."""

import pytest
import torch
from agreement import check_everywhere
from harness import Lambda, failure, function
from torch import nn, randn, tensor, while_loop
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan


def loops(m, x):
    def inner(i, y):
        return i + 1, while_loop(lambda k, z: k < i, lambda k, z: (k + 1, m.layer(z).tanh()), (i * 0, y))[1] + 1

    def branch(y):
        return torch.cond(y.sum() > 0, lambda z: z.cos(), lambda z: z * 2, (y,))

    return (
        while_loop(lambda i, y: i < 3, inner, (tensor(0), x))[1],
        while_loop(lambda i, y: i < 0, lambda i, y: (i + 1, y * 2), (tensor(0), x))[1] + 1,
        *scan(lambda h, row: ((h + m.layer(row)).tanh(), h * row), torch.zeros(8), x, reverse=True),
        map_rows(branch, x),
    )


def early_exits(m, x):
    """The samples stop after different counts: at once, in between, and at the bound."""

    def halve(i, y):
        return i + 1, y / 2

    return (
        *while_loop(lambda i, y: (i < 5) & (y.abs().max() > 1), halve, (tensor(0), x)),
        *while_loop(lambda i, y: ~((y.max() > 20) | (i >= 30)), lambda i, y: (i + 1, y * 2), (tensor(0), x)),
    )


def samples():
    return [(randn(4, 8).clamp(-1, 1) * size,) for size in (0.7, 3, 7, 50)]


@pytest.mark.parametrize("body", [loops, early_exits])
@pytest.mark.slow
def test_loops_agree_with_pytorch(body, tmp_path, stock):
    check_everywhere(Lambda(body, layer=nn.Linear(8, 8)), samples(), tmp_path, stock, {"fp16": 40, "16a8w": 30})


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (lambda i, y: y.abs().max() > 1, "& (counter < limit)"),
        (lambda i, y: (i < 5) | (y.abs().max() > 1), "& (counter < limit)"),
        (lambda i, y: i < 10**6, "too many to unroll"),
    ],
)
@pytest.mark.slow
def test_a_loop_without_a_small_bound_is_refused(save, condition, words):
    model = function(lambda x: while_loop(condition, lambda i, y: (i + 1, y / 2), (tensor(0), x))[1])
    case = save(model, (randn(4),))
    message = failure("execute", "-a", case.model, "-i", case.list, "-o", case.folder)
    assert "while_loop" in message and words in message and "run_decompositions" not in message
