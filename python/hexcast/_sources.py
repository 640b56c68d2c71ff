"""Models and samples in memory, as the native library takes them."""

import inspect
import io
import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from . import _native
from ._errors import UsageError
from ._examples import Example, example_for
from ._options import PathLike
from ._reference import TORCH_LOCK, in_eval_mode
from ._tensors import as_array, is_tensor, leaves

# A path, a torch.export.ExportedProgram, a torch.nn.Module or an onnx.ModelProto.
Model: TypeAlias = Any
# A path; or an iterable of arrays or tensors, or of tuples or dicts of them; or just one of those.
Samples: TypeAlias = Any


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


class SampleStream:
    """Goes through an iterable once, as a generator allows no more, but can show the first item beforehand."""

    def __init__(self, samples: Samples, name: str) -> None:
        self.name = name
        self.path: PathLike | None = samples if is_path(samples) else None
        self.is_batched = getattr(samples, "batch_sampler", None) is not None
        self.batch_size: int | None = getattr(samples, "batch_size", None) if self.is_batched else None
        self.is_one_item = is_path(samples) or is_tensor(samples) or isinstance(samples, Mapping)
        self.items: Iterator[Any] = iter([samples] if self.is_one_item else samples)
        self.first = next(self.items, None)
        if self.first is None:
            raise UsageError(f"`{name}` has no samples")
        if self.path is None:
            self.tensors_of(0, self.first)

    def read(self) -> PathLike | _native.Samples:
        if self.path is not None:
            return self.path
        items = enumerate(itertools.chain([self.first], self.items))
        arrays = ([(key, as_array(each)) for key, each in self.tensors_of(number, item)] for number, item in items)
        return _native.Samples(self.name, arrays)

    def tensors_of(self, number: int, item: Any) -> list[tuple[str, Any]]:
        if tensors := list(leaves(item)):
            return tensors
        raise UsageError(
            f"item {number} of {self.name} must be an array or a tensor, or a tuple or dict of them, "
            f"but is {item!r:.80}"
        )


def names_methods(samples: Samples, model: Model) -> bool:
    """Whether `samples` is a dict with the samples of each method, and not one sample with named inputs."""
    if not isinstance(samples, Mapping) or any(is_tensor(each) for each in samples.values()):
        return False
    parameters = inspect.signature(model.forward).parameters if hasattr(model, "forward") else {}
    return bool(samples) and not any(name in parameters for name in samples)


def classes_of(labels: Any) -> list[int]:
    if isinstance(labels, Mapping):
        raise UsageError("`labels` must list the classes in the order of the samples, but is a dict")
    classes = []
    for number, label in enumerate(labels):
        try:
            is_whole = float(label) == int(label)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            is_whole = False
        if not is_whole:
            raise UsageError(f"item {number} of `labels` must be a class number, but is {label!r:.80}")
        classes.append(int(label))
    return classes


def export_on(module: Any, example: Example) -> Any:
    try:
        return sys.modules["torch"].export.export(module, *example)
    except RuntimeError as error:
        shapes = ", ".join(str(list(tensor.shape)) for _, tensor in leaves(example))
        error.add_note(
            f"hexcast exported the module on its first sample, of {shapes}; each item of a list is one sample"
        )
        raise


def export(module: Any, samples: SampleStream | None) -> Any:
    if samples is None or samples.path is not None:
        raise UsageError("an nn.Module is exported on its first sample, so give samples in memory, or export it first")
    with in_eval_mode(module):
        return export_on(module, example_for(module, samples))


def program_of(model: Model, samples: SampleStream | None) -> Any:
    """The ExportedProgram of a model in memory, or None for a path."""
    if model is None or is_path(model):
        return None
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        kind = type(model).__name__
        raise UsageError(f"a model must be a path, an ExportedProgram, an nn.Module or a ModelProto, but is a {kind}")
    return export(model, samples) if isinstance(model, torch.nn.Module) else model


def is_onnx(model: Model) -> bool:
    return isinstance(model, getattr(sys.modules.get("onnx"), "ModelProto", ()))


def serialized(model: Any, name: str) -> _native.Model:
    """An onnx.ModelProto as the bytes of its file."""
    import numpy

    return _native.Model(f"{name}.onnx", numpy.frombuffer(model.SerializeToString(), numpy.uint8))


def archive_of(program: Any, name: str) -> _native.Model:
    """Messages and the results' files call the model by `name`."""
    import numpy

    archive = io.BytesIO()
    with TORCH_LOCK:
        sys.modules["torch"].export.save(program, archive)
    return _native.Model(name, numpy.frombuffer(archive.getbuffer(), numpy.uint8))
