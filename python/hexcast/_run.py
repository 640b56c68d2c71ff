"""Calls a command of the native library."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from . import _native
from ._errors import AccuracyError, warn
from ._result import Result
from ._tensors import Array

Metric: TypeAlias = Callable[[int, list[Array]], float]


def plain(value: Any) -> Any:
    """Replaces NumPy's and PyTorch's numbers and arrays by Python's own."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def run(command: str, keywords: Mapping[str, Any], methods: Mapping[str, Mapping[str, Any]] | None = None) -> Result:
    """`methods` has the keywords that each method of a build has for itself."""
    fields, summary, problems = _native.run(command, plain(keywords), plain(methods or {}))
    result = Result(fields, summary)
    if problems:
        raise AccuracyError(f"the files were written, but the model was not shown to be right: {problems}", result)
    if command != "inspect" and (on_cpu := fields.get("on_cpu")):
        ops = ", ".join(sorted({node["op"] for node in on_cpu}))
        needs = " and needs ExecuTorch's portable kernels in the app" if "pte" in fields else ""
        warn(f"some nodes run on the CPU, which is slower{needs}: {ops}")
    return result
