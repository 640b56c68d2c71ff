"""Builds and scores SmolLM2-135M-Instruct (hybrid, context 512, SM8650), and fails if a figure misses its bar."""

import argparse
import math
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from tools import hexcast, measured_hexcast, misses

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 512
PROMPT = "I would like to learn python, could you teach me with a simple example?"


@dataclass
class Bars:
    sqnr_db: float
    perplexity_rise_percent: float
    megabytes: float
    build_seconds: float = math.inf
    build_megabytes: float = math.inf
    seconds_with_sqnr: float = math.inf


BARS = {"16a8w": Bars(24, 1, 180, 300, 3000, 600), "16a4w_block": Bars(11, 4.5, 126)}


@cache
def reference() -> tuple[Any, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)
    return transformers.AutoTokenizer.from_pretrained(MODEL), model


@cache
def reference_perplexity(text: Path) -> float:
    tokenizer, model = reference()
    tokens = tokenizer(text.read_text(encoding="utf-8"))["input_ids"]
    windows = torch.tensor(tokens[: len(tokens) // CONTEXT * CONTEXT]).view(-1, 1, CONTEXT)
    return math.exp(sum(float(model(window, labels=window).loss) for window in windows) / len(windows))


def greedy_text_differs() -> bool:
    tokenizer, model = reference()
    flags = ["--on", "float", "--temperature", 0, "--seq_len", 256]
    ours = hexcast("llm", "run", "-a", MODEL, "--prompt", PROMPT, *flags)["answers"][0]
    chat = [{"role": "user", "content": PROMPT}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    theirs = model.generate(**prompt, do_sample=False, max_length=256)[0].tolist()
    is_equal = theirs == ours["prompt_tokens"] + ours["tokens"]
    return misses(f"float: the {len(ours['tokens'])} greedy tokens are those of transformers", is_equal, least=1)


def misses_a_bar(scheme: str, texts: Path, work: Path) -> bool:
    bars, bundle, text = BARS[scheme], work / scheme, texts / "evaluation.txt"
    flags = ["-m", "SM8650", "--ptq", scheme, "--calibration", texts / "calibration.txt"]
    built, build = measured_hexcast(work, "llm", "build", "-a", MODEL, "-o", bundle, *flags)
    missed = [
        misses(f"{scheme}: .pte, MB", built["pte_bytes"] / 1e6, most=bars.megabytes),
        misses(f"{scheme}: build, s", build.seconds, most=bars.build_seconds),
        misses(f"{scheme}: build's peak, MB", build.megabytes, most=bars.build_megabytes),
    ]
    report, scoring = measured_hexcast(work, "llm", "eval", "-a", bundle, "--eval_methods", "sqnr")
    missed += [
        misses(f"{scheme}: SQNR on the emulator, dB", report["sqnr_db"]["float_vs_compiled"], least=bars.sqnr_db),
        misses(f"{scheme}: build and SQNR, s", build.seconds + scoring.seconds, most=bars.seconds_with_sqnr),
    ]
    flags = ["--eval_methods", "perplexity", "--text", text, "-o", work / f"{scheme}_perplexity"]
    perplexity = hexcast("llm", "eval", "-a", bundle, *flags)["perplexity"]
    rise, theirs = 100 * (perplexity["quantized"] / perplexity["float"] - 1), reference_perplexity(text)
    missed += [
        misses(f"{scheme}: perplexity over float, %", rise, most=bars.perplexity_rise_percent),
        misses(f"float: perplexity (transformers: {theirs:.5g})", perplexity["float"], 0.99 * theirs, 1.01 * theirs),
    ]
    return any(missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a folder with calibration.txt and evaluation.txt of WikiText-2")
    parser.add_argument("work", type=Path, help="a folder for the bundles")
    parser.add_argument("--schemes", nargs="+", choices=BARS, default=list(BARS))
    options = parser.parse_args()
    missed = [misses_a_bar(scheme, options.texts.resolve(), options.work.resolve()) for scheme in options.schemes]
    sys.exit(greedy_text_differs() or any(missed))


if __name__ == "__main__":
    main()
