"""Embedding models and rerankers: from a checkpoint to a bundle, its vectors or scores, and how much they lost."""

import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, Unpack

from . import _options, _run
from ._errors import UsageError
from ._result import Result

__all__ = ["build", "eval", "run"]

# A file, or texts, or a reranker's pairs of query and passage.
Texts: TypeAlias = os.PathLike[str] | Iterable[str] | Iterable[tuple[str, str]]


def _is_text(value: object) -> bool:
    """Half of a surrogate pair cannot be encoded."""
    return isinstance(value, str) and re.search("[\ud800-\udfff]", value) is None


def _keywords_for(texts: Texts, options: dict[str, Any]) -> dict[str, Any]:
    if isinstance(texts, os.PathLike):
        return {"input_list": texts, **options}
    if isinstance(texts, str | Mapping):
        kind = "one string" if isinstance(texts, str) else "a dict"
        raise UsageError(f"`texts` is {kind}; pass a list of texts, or a pathlib.Path for a file")
    items: list[Any] = _run.plain(list(texts))
    if not items:
        raise UsageError("`texts` is empty")
    are_pairs = isinstance(items[0], list)
    for index, item in enumerate(items):
        is_pair = isinstance(item, list) and len(item) == 2 and all(map(_is_text, item))
        if not (is_pair if are_pairs else _is_text(item)):
            wanted = "a pair of query and passage" if are_pairs else "a valid string"
            raise UsageError(f"`texts[{index}]` must be {wanted}, but is {reprlib.repr(item)}")
    if not are_pairs:
        return {"text": items, **options}
    if "query" in options:
        raise UsageError("give pairs of query and passage, or `query`, not both")
    return {"query": [query for query, _ in items], "text": [passage for _, passage in items], **options}


def build(model: _options.PathLike, texts: Texts | None = None, **options: Unpack[_options.EmbedBuild]) -> Result:
    """Quantizes and compiles a checkpoint's folder or hub name for the chip `soc`, into the folder `result.bundle`."""
    keywords = dict(options) if texts is None else _keywords_for(texts, dict(options))
    return _run.run("embed build", {"artifact": model, **keywords})


def run(model: _options.PathLike, texts: Texts, **options: Unpack[_options.EmbedRun]) -> Result:
    """`result.embeddings` has a row for each text, and a reranker's `result.scores` a score for each passage."""
    return _run.run("embed run", {"artifact": model, **_keywords_for(texts, dict(options))})


def eval(model: _options.PathLike, texts: Texts, **options: Unpack[_options.EmbedEval]) -> Result:
    """Measures a bundle against its float model."""
    return _run.run("embed eval", {"artifact": model, **_keywords_for(texts, dict(options))})
