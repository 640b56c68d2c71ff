"""Running a model on tensors in memory."""

import sys
from typing import Any

from . import _native
from ._options import PathLike
from ._sources import Model, is_onnx, serialized
from ._tensors import as_array, is_torch, leaves


class LoadedModel:
    """A compiled model on Qualcomm's emulator, or any other on the host engine. Call it as you would the module.

    It gives NumPy arrays, or torch tensors if it got any: one, or a flat tuple of several. A batch that is larger than
    the model's runs in parts.
    """

    def __init__(self, native: _native.LoadedModel) -> None:
        self._native = native

    def __call__(self, *inputs: Any, **named_inputs: Any) -> Any:
        tensors = list(leaves((inputs, named_inputs)))
        outputs: list[Any] = self._native.run([(name, as_array(tensor)) for name, tensor in tensors])
        if any(is_torch(tensor) for _, tensor in tensors):
            outputs = [sys.modules["torch"].from_numpy(output) for output in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def load(
    path: Model, *, method: str = "", qnn: PathLike = "", timeout: float = 1800, verbose: bool = False
) -> LoadedModel:
    """Makes a .pte, a .pt2, an .onnx or a ModelProto ready to be called.

    If a .pte has several methods and `method` names none, each call goes to the one whose inputs have its shapes.
    """
    model = serialized(path, "model") if is_onnx(path) else _native.Model(path)
    return LoadedModel(_native.LoadedModel(model, qnn, timeout, verbose, method))
