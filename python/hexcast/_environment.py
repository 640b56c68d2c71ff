"""Where pip put Qualcomm's libraries and Hugging Face's client."""

import functools
import importlib.util
import sys
from pathlib import Path


@functools.cache
def installed_paths() -> tuple[str, str]:
    """The folder of the wheel onnxruntime-qnn, which is empty if it is missing, and this Python."""
    wheel = importlib.util.find_spec("onnxruntime_qnn")
    folder = str(Path(wheel.origin).parent) if wheel is not None and wheel.origin is not None else ""
    return folder, sys.executable
