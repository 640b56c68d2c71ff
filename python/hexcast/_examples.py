"""From the first item of the samples to the arguments on which a module is exported."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ._errors import UsageError
from ._tensors import as_array, is_tensor, is_torch, leaves

if TYPE_CHECKING:
    from ._sources import SampleStream

# The positional and the keyword arguments of one call.
Example: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: map_tensors(function, each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map_tensors(function, each) for each in value)
    return function(value) if is_tensor(value) else value


def is_mask(name: str, value: Any, masked: Any) -> bool:
    """The parameter's name, the shape and the values all say that this is a mask of token ids."""
    if "mask" not in name or not is_torch(value) or not is_torch(masked) or masked.is_floating_point():
        return False
    return value.shape == masked.shape and bool(((value == 0) | (value == 1)).all())


def arguments_for(module: Any, item: Any) -> Example:
    """Leaves labels out."""
    parameters = inspect.signature(module.forward).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    if isinstance(item, dict):
        if "labels" not in parameters or parameters["labels"].default is not inspect.Parameter.empty:
            item.pop("labels", None)
        # In the order of forward's parameters, which the files' inputs then have too.
        if named := {name: item[name] for name in parameters if name in item}:
            return (), named
        if inspect.Parameter.VAR_KEYWORD in kinds:
            return (), item
    arguments = item if isinstance(item, tuple) else (item,)
    positional = [each for each in parameters.values() if each.kind < inspect.Parameter.VAR_POSITIONAL]
    for parameter, value in zip(positional[1:], arguments[1:], strict=False):
        is_optional = parameter.default is not inspect.Parameter.empty
        if is_optional and value is not None and not is_mask(parameter.name, value, arguments[0]):
            raise UsageError(
                f"item {positional.index(parameter) + 1} of each sample may be a label, or the optional argument "
                f"`{parameter.name}` of forward; leave labels out, or give dicts with the names of forward's "
                f"parameters, such as {{{positional[0].name!r}: ...}}"
            )
    return (arguments if inspect.Parameter.VAR_POSITIONAL in kinds else arguments[: len(positional)]), {}


def row_count(value: Any) -> int | None:
    """The size of the first axis, if all the tensors agree on it."""
    sizes = {tensor.shape[0] if tensor.ndim > 0 else None for _, tensor in leaves(value)}
    return sizes.pop() if len(sizes) == 1 else None


def rows_of(example: Example, start: int, stop: int) -> Example:
    arguments, keywords = map_tensors(lambda tensor: tensor[start:stop].clone(), example)
    return arguments, keywords


def are_rows_independent(module: Any, example: Example, count: int) -> bool:
    """Whether the first axis is a batch and no sequence: a row must give alone what it gives among others."""
    torch = sys.modules["torch"]

    def outputs_of(start: int, stop: int) -> list[Any]:
        # The module may change its buffers.
        buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
        with torch.no_grad():
            result = torch.func.functional_call(module, buffers, *rows_of(example, start, stop))
        return [tensor for _, tensor in leaves(result)]

    def is_same(together: Any, alone: Any) -> bool:
        tolerance = 0.02 if alone.element_size() == 2 else 1e-4
        together, alone = together.double().nan_to_num(0, 0, 0), alone.double().nan_to_num(0, 0, 0)
        return together.shape == alone.shape and bool((together - alone).norm() <= tolerance * alone.norm())

    # The last row of a causal sequence depends on the others, where the first does not.
    last = min(count, 4) - 1
    try:
        together, alone = outputs_of(0, last + 1), outputs_of(last, last + 1)
    except (RuntimeError, ValueError, IndexError, AssertionError):
        return False
    if row_count(together) != last + 1 or len(together) != len(alone):
        return False
    return all(is_same(whole[last:], row) for whole, row in zip(together, alone, strict=True))


def example_for(module: Any, samples: "SampleStream") -> Example:
    """The arguments of one call, without labels. Of a batch, that is the first sample."""
    torch = sys.modules["torch"]
    weight = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(()))

    def convert(value: Any) -> Any:
        tensor = value.detach() if is_torch(value) else torch.tensor(as_array(value))
        return tensor.to(weight.device, weight.dtype if tensor.is_floating_point() else None)

    example = arguments_for(module, map_tensors(convert, samples.first))
    count = row_count(example)
    if samples.is_batched:
        if count is None or count > (samples.batch_size or count):
            shapes = ", ".join(str(list(tensor.shape)) for _, tensor in leaves(example))
            raise UsageError(
                f"the loader gives tensors of {shapes}, whose first axis is not its batch; "
                "give a list of the batches, each of which is then one sample"
            )
        return rows_of(example, 0, 1)
    if samples.is_one_item and count is not None and count > 1 and are_rows_independent(module, example, count):
        return rows_of(example, 0, 1)
    arguments, keywords = map_tensors(torch.clone, example)
    return arguments, keywords
