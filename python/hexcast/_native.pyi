from collections.abc import Callable
from os import PathLike
from typing import Any

from numpy.typing import NDArray

version: str

def run(
    words: list[bytes],
    metric: Callable[[int, list[NDArray[Any]]], float] | None,
    metric_drop: float | None,
    reference: Callable[[list[NDArray[Any]]], list[NDArray[Any]]] | None,
    evaluations: dict[str, Callable[[Preview], float]],
    on_text: Callable[[str], object] | None,
) -> tuple[str, str, str]: ...

class LoadedModel:
    def __init__(self, file: str | PathLike[str], qnn: str | PathLike[str], timeout: float, verbose: bool) -> None: ...
    def run(self, inputs: list[tuple[str, NDArray[Any]]]) -> list[NDArray[Any]]: ...

class Preview:
    def encode(self, text: str) -> list[int]: ...
    def logits(self, tokens: list[int]) -> NDArray[Any]: ...
    def answer(self, prompt: str, most_new_tokens: int) -> str: ...
