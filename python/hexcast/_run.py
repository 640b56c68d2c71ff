"""From keywords to a command line, and from its JSON to a Result."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from . import _native
from ._errors import AccuracyError, warn
from ._reference import Reference
from ._result import Result
from ._tensors import Array

Metric: TypeAlias = Callable[[int, list[Array]], float]


def words_for(name: str, value: Any) -> Iterator[str]:
    """Joined by "=", a value is never taken for a flag."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        yield f"--{name}={str(value).lower()}"
    elif isinstance(value, Mapping):
        for key, sizes in value.items():
            yield f"--{name}={key}={'x'.join(map(str, sizes))}"
    elif isinstance(value, tuple | list):
        for item in value:
            yield from words_for(name, item)
    elif value is not None:
        text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        yield from [f"--{name}={text}"] if text else [f"--{name}", ""]


def run(
    command: str,
    options: Mapping[str, Any],
    metric: Metric | None = None,
    metric_drop: float | None = None,
    evaluations: dict[str, Callable[[_native.Preview], float]] | None = None,
    on_text: Callable[[str], object] | None = None,
    reference: Reference | None = None,
) -> Result:
    words = command.split()
    for name, value in options.items():
        words += words_for(name, value)
    fields, summary, problems = _native.run(
        list(map(os.fsencode, words)), metric, metric_drop, reference, evaluations or {}, on_text
    )
    result = Result(json.loads(fields), summary)
    if problems:
        raise AccuracyError(f"the files were written, but the model was not shown to be right: {problems}", result)
    if command != "inspect" and (on_cpu := result.to_dict().get("on_cpu")):
        ops = ", ".join(sorted({node["op"] for node in on_cpu}))
        warn(f"some nodes run on the CPU, which is slower and needs ExecuTorch's portable kernels in the app: {ops}")
    return result
