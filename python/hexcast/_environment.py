"""Tells the native code where pip put Qualcomm's libraries and Hugging Face's client."""

import importlib.util
import os
import sys
from pathlib import Path


def prepare() -> None:
    wheel = importlib.util.find_spec("onnxruntime_qnn")
    if wheel is not None and wheel.origin is not None:
        os.environ["HEXCAST_QNN_WHEEL"] = str(Path(wheel.origin).parent)
    os.environ["HEXCAST_PYTHON"] = sys.executable
