from collections.abc import Iterable
from os import PathLike
from typing import Any, overload

from numpy.typing import NDArray

version: str

def run(
    command: str, keywords: dict[str, Any], methods: dict[str, dict[str, Any]], /
) -> tuple[dict[str, Any], str, str]: ...

class Model:
    @overload
    def __init__(self, name: str, archive: NDArray[Any], /) -> None: ...
    @overload
    def __init__(self, path: str | PathLike[str], /) -> None: ...

class Samples:
    def __init__(self, name: str, items: Iterable[list[tuple[str, NDArray[Any]]]], /) -> None: ...

class LoadedModel:
    def __init__(
        self, model: Model, qnn: str | PathLike[str], timeout: float, verbose: bool, method: str
    ) -> None: ...
    def run(self, inputs: list[tuple[str, NDArray[Any]]]) -> list[NDArray[Any]]: ...

class Preview:
    def encode(self, text: str) -> list[int]: ...
    def logits(self, tokens: list[int]) -> NDArray[Any]: ...
    def answer(self, prompt: str, most_new_tokens: int) -> str: ...
