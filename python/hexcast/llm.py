"""Language models: from a checkpoint to a bundle that answers, and how much it lost on the way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Unpack

from . import _native, _options, _run
from ._errors import UsageError
from ._result import Result
from ._tensors import Array

__all__ = ["Preview", "build", "eval", "run"]


class Preview:
    """The float or the quantized model on the host engine, for the length of one evaluation."""

    def __init__(self, native: _native.Preview) -> None:
        self._native: _native.Preview | None = native

    def _model(self) -> _native.Preview:
        if self._native is None:
            raise UsageError("a model can be used only while its evaluation runs")
        return self._native

    def encode(self, text: str) -> list[int]:
        """The tokens of a plain text."""
        return self._model().encode(text)

    def logits(self, tokens: Iterable[int]) -> Array:
        """One row for each token."""
        return self._model().logits([int(token) for token in tokens])

    def answer(self, prompt: str, max_new_tokens: int = 64) -> str:
        """The answer to a user's turn, always by the likeliest token."""
        return self._model().answer(prompt, max_new_tokens)


def _score(evaluation: Callable[[Preview], float], native: _native.Preview) -> float:
    model = Preview(native)
    try:
        return evaluation(model)
    finally:
        model._native = None


def build(model: _options.PathLike | None = None, **options: Unpack[_options.LlmBuild]) -> Result:
    """Quantizes and compiles a Hugging Face folder or hub name for the chip `soc`, into the folder `result.bundle`."""
    return _run.run("llm build", {"artifact": model, **options})


def run(
    model: _options.PathLike | None,
    prompt: str | Sequence[str],
    *,
    on_text: Callable[[str], object] | None = None,
    **options: Unpack[_options.LlmRun],
) -> Result:
    """Answers one turn or several. `result.text` is the last answer, and `on_text` gets each as it grows."""
    prompts = [prompt] if isinstance(prompt, str) else list(prompt)
    if not prompts:
        raise UsageError("there is no prompt")
    return _run.run("llm run", {"artifact": model, "prompt": prompts, "on_text": on_text, **options})


def eval(
    model: _options.PathLike | None = None,
    *,
    evaluations: Mapping[str, Callable[[Preview], float]] | None = None,
    **options: Unpack[_options.LlmEval],
) -> Result:
    """Measures a bundle against its float model.

    Each of your `evaluations` scores both, as `result.evaluations["NAME.float"]` and `["NAME.quantized"]`.
    """
    scores: dict[str, Callable[[_native.Preview], float]] = {
        name: partial(_score, evaluation) for name, evaluation in (evaluations or {}).items()
    }
    return _run.run("llm eval", {"artifact": model, "evaluations": scores, **options})
