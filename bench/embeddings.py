"""Builds embedding models and a reranker, measures them against sentence-transformers, and fails past its bars.

No build sees the texts. They are sentences, paragraphs and single words, and translated messages in many scripts.
"""

import argparse
import gettext
import random
import sys
from pathlib import Path

import numpy
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from tools import hexcast, measured_hexcast, misses

EMBEDDERS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
}
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
LANGUAGES = ["ar", "de", "el", "es", "he", "hi", "ja", "ko", "ru", "th", "uk", "vi", "zh_CN"]
QUERY_COUNT = 200
PASSAGE_COUNT = 6


def translated_messages(locales: Path, language: str) -> list[str]:
    """The messages of GLib, which has many languages."""
    catalog = vars(gettext.translation("glib20", locales, [language]))["_catalog"]
    return [" ".join(message.split()) for key, message in catalog.items() if key and len(message) > 20]


def texts_of(paragraphs: list[str], locales: Path) -> list[str]:
    choose = random.Random(0)
    sentences = " ".join(paragraphs).split(" . ")
    texts = choose.sample(sentences, 100) + choose.sample(paragraphs, 40)
    texts += choose.sample(" ".join(paragraphs).split(), 40)
    texts += [" ".join(paragraphs[start : start + 5]) for start in range(0, 100, 10)]
    for language in LANGUAGES:
        messages = translated_messages(locales, language)
        texts += [choose.choice(messages).split()[0], *choose.choices(messages, k=6)]
        texts += [" ".join(choose.choices(messages, k=count)) for count in (4, 30)]
    return texts


def pairs_of(paragraphs: list[str]) -> list[tuple[str, str]]:
    """A query is some words of one of its passages, which are neighbours in one article."""
    choose = random.Random(0)
    pairs = []
    for _ in range(QUERY_COUNT):
        start = choose.randrange(len(paragraphs) - PASSAGE_COUNT)
        passages = [" ".join(each.split()[:70]) for each in paragraphs[start : start + PASSAGE_COUNT]]
        words = [word for word in choose.choice(passages).split() if word.isalpha()]
        first = choose.randrange(len(words) - 6)
        query = " ".join(words[first : first + choose.randint(2, 6)])
        pairs += [(query, passage) for passage in passages]
    return pairs


def build(name: str, model: str, work: Path, emulates: bool) -> bool:
    flags = ["-m", "SM8750", *([] if emulates else ["--emulate", "0"])]
    result, cost = measured_hexcast(work, "embed", "build", "-a", model, "-o", name, *flags)
    print(f"{name}: {result['pte_bytes'] / 1e6:.1f} MB, lengths {result['lengths']}, {cost}")
    return misses(f"{name}: problems of the verdict", len(result["check"]["problems"]), most=0)


def float_sqnr(name: str, work: Path, file: Path, wanted: torch.Tensor) -> bool:
    found = torch.from_numpy(
        numpy.load(hexcast("embed", "run", "-a", work / name, "-i", file, "--on", "float", "-o", work)["file"])
    )
    errors = (found - wanted).norm(dim=-1) / wanted.norm(dim=-1)
    return misses(f"{name}: in floats, at worst, dB", float(-20 * errors.max().log10()), least=80)


def measure_embedder(name: str, work: Path, texts: list[str]) -> bool:
    file = work / "texts.txt"
    file.write_text("\n".join(texts) + "\n", encoding="utf-8")
    wanted = SentenceTransformer(EMBEDDERS[name]).encode(texts, convert_to_tensor=True)
    missed = float_sqnr(name, work, file, wanted)
    figures = hexcast("embed", "eval", "-a", work / name, "-i", file)
    print(f"{name}: {figures['texts']} texts, {figures['cut']} cut; top 10 agree to {figures['top10_agreement']:.1%}")
    missed |= misses(f"{name}: 1 - cosine on the mean, in thousandths", 1000 * (1 - figures["mean_cosine"]), most=1)
    return missed | misses(f"{name}: the same at worst", 1000 * (1 - figures["worst_cosine"]), most=5)


def measure_reranker(work: Path, pairs: list[tuple[str, str]]) -> bool:
    file = work / "pairs.txt"
    file.write_text("".join(f"{query}\t{passage}\n" for query, passage in pairs), encoding="utf-8")
    missed = float_sqnr("reranker", work, file, CrossEncoder(RERANKER).predict(pairs, convert_to_tensor=True))
    figures = hexcast("embed", "eval", "-a", work / "reranker", "-i", file)
    print(f"reranker: {figures['queries']} queries; the scores differ by {figures['mean_difference']:.3f} on the mean")
    return missed | misses("reranker: the same best passage, %", 100 * figures["best_agreement"], least=98)


def main() -> None:
    models = EMBEDDERS | {"reranker": RERANKER}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="WikiText-2, with a paragraph on each line")
    parser.add_argument("locales", type=Path, help="the folder of GLib's translations, such as /usr/share/locale")
    parser.add_argument("work", type=Path, help="a folder for the bundles; one that is there already is used as it is")
    parser.add_argument("--models", nargs="+", choices=models, default=list(models))
    parser.add_argument("--emulate", action="store_true", help="let each build check its methods on the emulator")
    options = parser.parse_args()
    paragraphs = [line.strip() for line in options.text.read_text(encoding="utf-8").splitlines() if len(line) > 300]
    missed = False
    for name in options.models:
        if not (options.work / name / "embed.json").exists():
            missed |= build(name, models[name], options.work, options.emulate)
        if name == "reranker":
            missed |= measure_reranker(options.work, pairs_of(paragraphs))
        else:
            missed |= measure_embedder(name, options.work, texts_of(paragraphs, options.locales))
    sys.exit(missed)


if __name__ == "__main__":
    main()
