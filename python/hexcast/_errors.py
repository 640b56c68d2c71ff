"""What the native module raises and warns."""

import sys
import warnings
from types import FrameType

from ._result import Result


class Error(Exception):
    """Bad input or a failed step. The message names the cause, and what to do next."""


class UsageError(Error, ValueError):
    """Arguments that make no sense, whatever the files hold."""


class AccuracyError(Error):
    """The files were written, but the model was not shown to be right. `result` has its figures and files."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


class HexcastWarning(UserWarning):
    """Something that the result may suffer from, such as a node that runs on the CPU."""


def warn(text: str) -> None:
    """Points at the caller's own line."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, HexcastWarning, stacklevel=level)
