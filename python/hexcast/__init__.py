"""Takes a PyTorch or ONNX model to the Hexagon NPU of a Snapdragon chip, and says how accurate it is.

    result = hexcast.build("model.pt2", samples, soc="SM8750", output_folder="out")
    result.sqnr_db["float_vs_compiled"]
    hexcast.load("out/model_quantized.pte")(x, y)

Keywords are the command line's long flags, and a result has the fields of its `--json`.
"""

from . import _native, embed, llm, speech
from ._commands import build, compare, compile, cut, doctor, execute, inspect, quantize
from ._errors import AccuracyError, Error, HexcastWarning, UsageError
from ._loaded import LoadedModel, load
from ._result import Result

__version__ = _native.version
__all__ = [
    "AccuracyError",
    "Error",
    "HexcastWarning",
    "LoadedModel",
    "Result",
    "UsageError",
    "build",
    "compare",
    "compile",
    "cut",
    "doctor",
    "embed",
    "execute",
    "inspect",
    "llm",
    "load",
    "quantize",
    "speech",
]
