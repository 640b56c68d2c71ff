"""Models and samples become files, so that memory stays flat however many samples there are."""

import itertools
import os
import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ._errors import UsageError
from ._examples import Example, example_for
from ._options import PathLike
from ._tensors import as_array, is_tensor, leaves

# A path, a torch.export.ExportedProgram or a torch.nn.Module.
Model: TypeAlias = Any
# A path; or an iterable of arrays or tensors, or of tuples or dicts of them; or just one of those.
Samples: TypeAlias = Any


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


class SampleStream:
    """Goes through an iterable once, as a generator allows no more, but can show the first item beforehand."""

    def __init__(self, samples: Samples) -> None:
        self.path: PathLike | None = samples if is_path(samples) else None
        self.is_batched = getattr(samples, "batch_sampler", None) is not None
        self.batch_size: int | None = getattr(samples, "batch_size", None) if self.is_batched else None
        self.is_one_item = is_path(samples) or is_tensor(samples) or isinstance(samples, Mapping)
        self.items: Iterator[Any] = iter([samples] if self.is_one_item else samples)
        self.first = next(self.items, None)
        if self.first is None:
            raise UsageError("there are no samples")
        if self.path is None:
            tensors_of(self.first)

    def save(self, folder: Path) -> PathLike:
        if self.path is not None:
            return self.path
        folder.mkdir()
        for number, item in enumerate(itertools.chain([self.first], self.items)):
            save_item(item, folder / f"item_{number:08}.npz")
        return folder


def tensors_of(item: Any) -> list[tuple[str, Any]]:
    if tensors := list(leaves(item)):
        return tensors
    raise UsageError(f"a sample must be an array or a tensor, or a tuple or dict of them, but is {item!r:.80}")


def save_item(item: Any, path: Path) -> None:
    from numpy.lib.format import write_array

    # numpy.savez would take the names "file" and "allow_pickle" for its own arguments.
    with zipfile.ZipFile(path, "w") as archive:
        for index, (name, tensor) in enumerate(tensors_of(item)):
            with archive.open(f"{name or f'arr_{index}'}.npy", "w", force_zip64=True) as file:
                write_array(file, as_array(tensor))


def export_on(module: Any, example: Example) -> Any:
    try:
        return sys.modules["torch"].export.export(module, *example)
    except RuntimeError as error:
        shapes = ", ".join(str(list(tensor.shape)) for _, tensor in leaves(example))
        error.add_note(f"hexcast exported the module on its first sample, of {shapes}; a list has one sample an item")
        raise


def export(module: Any, samples: SampleStream | None) -> Any:
    if samples is None or samples.path is not None:
        raise UsageError("an nn.Module is exported on its first sample, so give samples in memory, or export it first")
    modes = [(part, part.training) for part in module.modules()]
    try:
        for part, _ in modes:
            part.training = False
        return export_on(module, example_for(module, samples))
    finally:
        for part, was_training in modes:
            part.training = was_training


def save_model(model: Model, samples: SampleStream | None, path: Path) -> PathLike:
    """Gives a path as it is."""
    if isinstance(model, str | os.PathLike):
        return model
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        raise UsageError(f"a model must be a path, an ExportedProgram or an nn.Module, but is a {type(model).__name__}")
    torch.export.save(export(model, samples) if isinstance(model, torch.nn.Module) else model, path)
    return path
