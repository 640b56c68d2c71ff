"""NumPy arrays from whatever a caller has. PyTorch is never imported: who has its tensors has imported it."""

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ._errors import UsageError

# The command line imports this package too, and should not wait for NumPy.
if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_tensor(value: object) -> bool:
    return is_torch(value) or hasattr(value, "__array__")


def as_array(tensor: Any) -> Array:
    import numpy

    if is_torch(tensor):
        tensor = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor
        tensor = tensor.numpy(force=True)
    array = numpy.asarray(tensor, order="C")
    if array.dtype.kind not in "biuf":
        raise UsageError(f"an array has the dtype {array.dtype}; convert it to float32 or int64")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The tensors inside any tuples and dicts, each with its keys. Other values, such as a file's name, are skipped."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{name}_{key}" if name else str(key))
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from leaves(item, name and f"{name}_{index}")
    elif is_tensor(value):
        yield name, value
