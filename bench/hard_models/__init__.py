"""The models of hard_cases.py, by topic, and what the topics share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

# A model, and a function that draws one sample of its inputs.
Case = tuple[nn.Module, Callable[[], tuple[Tensor, ...]]]


class Model(nn.Module):
    """Calls `body` with itself and the inputs. The keywords become its layers and buffers."""

    def __init__(self, body: Callable[..., Any], **members: nn.Module | Tensor) -> None:
        super().__init__()
        self.body = body
        for name, member in members.items():
            if isinstance(member, Tensor):
                self.register_buffer(name, member)
            else:
                self.add_module(name, member)

    def forward(self, *inputs: Tensor) -> Any:
        return self.body(self, *inputs)


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def padding_mask(rows: int, length: int, shortest: int) -> Tensor:
    """Is true at the real positions of each row, which come first."""
    return torch.arange(length) < torch.randint(shortest, length + 1, (rows, 1))
