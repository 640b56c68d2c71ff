"""The user's own module gives the right answers, so that no fault of hexcast's import can be on both sides."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ._tensors import Array, as_array, is_torch

Reference: TypeAlias = Callable[[list[Array]], list[Array]]

# While torch.export traces, it patches all modules of the process, and swaps the traced one's weights for fake tensors.
# So threads take turns at all that exports or calls a module.
TORCH_LOCK = threading.RLock()


@contextlib.contextmanager
def in_eval_mode(module: Any) -> Iterator[None]:
    """Holds the lock too. Afterwards, each part of the module has its own mode again."""
    with TORCH_LOCK:
        modes = [(part, part.training) for part in module.modules()]
        try:
            for part, _ in modes:
                part.training = False
            yield
        finally:
            for part, was_training in modes:
                part.training = was_training


def reference_of(model: Any, program: Any) -> Reference | None:
    """`model` is the module that `program` was exported from, or the program itself. Without its example, nothing
    tells how to call it, and the graph as imported is the reference."""
    torch = sys.modules["torch"]
    pytree = torch.utils._pytree
    if program.example_inputs is None:
        return None
    with TORCH_LOCK:
        module = model if isinstance(model, torch.nn.Module) else program.module()
        # The calls change these copies, and leave the user's buffers alone.
        buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    examples, nesting = pytree.tree_flatten(program.example_inputs)

    def run(inputs: list[Array]) -> list[Array]:
        arrays = iter(inputs)
        with in_eval_mode(module), torch.no_grad():
            filled = [torch.tensor(next(arrays)).to(each) if is_torch(each) else each for each in examples]
            arguments, keywords = pytree.tree_unflatten(filled, nesting)
            outputs = pytree.tree_leaves(torch.func.functional_call(module, buffers, tuple(arguments), keywords))
            return [as_array(each.clone()) for each in outputs if is_torch(each)]

    return run
