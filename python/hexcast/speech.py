"""Speech recognition with Whisper: from a checkpoint to a bundle, its transcripts, and their word error rate."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias, Unpack

from . import _options, _run
from ._errors import UsageError
from ._result import Result

__all__ = ["build", "eval", "run"]

# A recording or a folder of them, or several of either.
Recordings: TypeAlias = _options.PathLike | Iterable[_options.PathLike]


def _call(command: str, model: _options.PathLike, recordings: Recordings, options: dict[str, Any]) -> Result:
    paths = [recordings] if isinstance(recordings, str | os.PathLike) else list(recordings)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("`recordings` must be paths; save an array of samples as a WAV file first")
    return _run.run(f"speech {command}", {"artifact": model, "input_list": paths, **options})


def build(model: _options.PathLike, recordings: Recordings, **options: Unpack[_options.SpeechBuild]) -> Result:
    """Quantizes and compiles a checkpoint's folder or hub name for the chip `soc`, into the folder `result.bundle`."""
    return _call("build", model, recordings, dict(options))


def run(model: _options.PathLike, recordings: Recordings, **options: Unpack[_options.SpeechRun]) -> Result:
    """`result.transcripts` has the `file`, `text`, `language` and `segments` of each recording."""
    return _call("run", model, recordings, dict(options))


def eval(model: _options.PathLike, recordings: Recordings, **options: Unpack[_options.SpeechEval]) -> Result:
    """Measures a bundle's word error rate against its float model, and against `references`."""
    return _call("eval", model, recordings, dict(options))
