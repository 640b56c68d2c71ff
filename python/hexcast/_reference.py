"""The user's own module gives the right answers, so that no fault of hexcast's import can be on both sides."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ._tensors import Array, as_array, is_torch

Reference: TypeAlias = Callable[[list[Array]], list[Array]]


@contextlib.contextmanager
def in_eval_mode(module: Any) -> Iterator[None]:
    """Afterwards, each part of the module has its own mode again."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        for part, _ in modes:
            part.training = False
        yield
    finally:
        for part, was_training in modes:
            part.training = was_training


@contextlib.contextmanager
def left_as_found(module: Any) -> Iterator[None]:
    """Puts the module into eval mode, and afterwards restores its modes and the buffers that calls have changed."""
    torch = sys.modules["torch"]
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False, remove_duplicate=False)
    ]
    try:
        with in_eval_mode(module):
            yield
    finally:
        with torch.no_grad():
            for part, name, buffer, values in buffers:
                # A buffer that is expanded from fewer elements cannot be written, and cannot have changed.
                if not torch.equal(buffer, values):
                    buffer.copy_(values)
                setattr(part, name, buffer)


@contextlib.contextmanager
def reference_of(model: Any, program: Any) -> Iterator[Reference | None]:
    """`model` is the module that `program` was exported from, or the program itself. Without its example, nothing
    tells how to call it, and the graph as imported is the reference."""
    torch = sys.modules["torch"]
    pytree = torch.utils._pytree
    if program.example_inputs is None:
        yield None
        return
    module = model if isinstance(model, torch.nn.Module) else program.module()
    examples, nesting = pytree.tree_flatten(program.example_inputs)

    def run(inputs: list[Array]) -> list[Array]:
        arrays = iter(inputs)
        filled = [torch.tensor(next(arrays)).to(each) if is_torch(each) else each for each in examples]
        arguments, keywords = pytree.tree_unflatten(filled, nesting)
        with torch.no_grad():
            outputs = pytree.tree_leaves(module(*arguments, **keywords))
        return [as_array(each) for each in outputs if is_torch(each)]

    with left_as_found(module):
        yield run
