"""Measures speculation, several contexts and eviction with SmolLM2 on the host engine, and fails past its bars.

The numbers of steps are those that an NPU would take. A bundle that is in the work folder already is used as it is.
"""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from smollm2 import MODEL, reference
from tools import hexcast, misses

LARGER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONTEXTS = [512, 1024, 4096]
CODE = """def mean_of_rows(table):
    results = []
    for row in table:
        total = 0
        for value in row:
            total += value
        results.append(total / len(row))
    return results"""
LETTER = (
    "Dear Anna, thank you for your letter of last Monday. We will arrive on Friday by the evening train, and would be "
    "glad if someone could meet us at the station. The children are looking forward to seeing the horses again, and "
    "Peter has promised to repair the garden gate before we leave. With best wishes, Maria"
)
EDITS = [
    f"Rewrite this function, with the name `total` changed to `row_sum`:\n\n```python\n{CODE}\n```",
    f"Add a docstring to this function:\n\n```python\n{CODE}\n```",
    f"Rewrite this letter, and change Friday to Saturday. Keep all else the same.\n\n{LETTER}",
    f"Correct the spelling in this text:\n\n{LETTER.replace('arrive', 'arive').replace('repair', 'repare')}",
]
QUESTIONS = [
    "What is the difference between a comet and an asteroid?",
    "Write a short story about a lighthouse keeper.",
    "How do I cook rice?",
    "Give me three tips for a job interview.",
]


def prompt_for(message: str) -> list[int]:
    chat = [{"role": "user", "content": message}]
    return list(reference()[0].apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"])


def losses_of(prompt: list[int], answer: list[int]) -> torch.Tensor:
    logits = reference()[1](torch.tensor([prompt + answer[:-1]]), logits_to_keep=len(answer)).logits[0]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(answer), reduction="none")


class Bench:
    def __init__(self, texts: Path, work: Path, lengths: list[int]) -> None:
        self.texts, self.work, self.lengths = texts, work, lengths
        lines = (texts / "evaluation.txt").read_text(encoding="utf-8").splitlines()
        self.paragraphs = [line.strip() for line in lines if len(line) > 600]

    def bundle(self, name: str, model: str, contexts: list[int]) -> Path:
        if not (self.work / name / "bundle.json").exists():
            flags: list[object] = ["-m", "SM8650", "--calibration", self.texts / "calibration.txt", "--emulate", 0]
            flags += ["--max_seq_len", contexts[-1], *(["--shorter_contexts", *contexts[:-1]] if contexts[:-1] else [])]
            hexcast("llm", "build", "-a", model, "-o", self.work / name, *flags)
        return self.work / name

    def compare_steps(self, title: str, bundle: Path, prompts: list[str], *flags: object, least: float = 1) -> bool:
        def answers(*more: object) -> list[Any]:
            words = ["llm", "run", "-a", bundle, "--temperature", 0, "--seq_len", 400, *more, "--prompt"]
            return [hexcast(*words, prompt)["answers"][0] for prompt in prompts]

        plain, quick = answers("--speculate=false"), answers(*flags)
        steps = sum(each["steps"] for each in quick)
        print(f"{title}: " + ", ".join(f"{len(each['tokens'])} tokens in {each['steps']} steps" for each in quick))
        print(f"{title}: {sum(each['draft_steps'] for each in quick) / steps:.2f} steps of the draft model for each")
        differing = sum(a["tokens"] != b["tokens"] for a, b in zip(plain, quick, strict=True))
        return misses(f"{title}: answers that differ", differing, most=0) | misses(
            f"{title}: tokens a step", sum(len(each["tokens"]) for each in quick) / steps, least=least
        )

    def speculation(self) -> bool:
        bundle = self.bundle("short", MODEL, CONTEXTS[:1])
        repeats = [f"Repeat the following text word for word:\n\n{text[:600]}" for text in self.paragraphs[:4]]
        missed = self.compare_steps("repeat", bundle, repeats, "--speculate", least=2.5)
        missed |= self.compare_steps("edit", bundle, EDITS, "--speculate", least=2.5)
        return missed | self.compare_steps("chat", bundle, QUESTIONS, "--speculate")

    def draft(self) -> bool:
        larger, draft = self.bundle("larger", LARGER_MODEL, CONTEXTS[:1]), self.bundle("short", MODEL, CONTEXTS[:1])
        return self.compare_steps("360M with a draft", larger, QUESTIONS, "--draft", draft)

    def contexts(self) -> bool:
        several, single = self.bundle("several", MODEL, self.lengths), self.bundle("long", MODEL, self.lengths[-1:])
        sizes = [(bundle / "model.pte").stat().st_size for bundle in (several, single)]
        print(f"three contexts: {sizes[0] / 1e6:.1f} MB; the longest alone: {sizes[1] / 1e6:.1f} MB")
        missed = misses("three contexts: larger by %", 100 * (sizes[0] / sizes[1] - 1), most=15)
        tokenizer = reference()[0]
        for context in self.lengths[:-1]:
            prompt = tokenizer.decode(tokenizer("\n".join(self.paragraphs[:20]))["input_ids"][: context - 16])
            logits = []
            for bundle in (several, single):
                flags = ["--raw", "--temperature", 0, "--ignore_eos", "--seq_len", context + 16, "--prompt", prompt]
                hexcast("llm", "run", "-a", bundle, *flags, "--save_logits", self.work / "logits.pt")
                logits.append(torch.load(self.work / "logits.pt").double())
            worst = float((logits[1].norm(dim=1) / (logits[0] - logits[1]).norm(dim=1)).min())
            missed |= misses(f"logits across the end of {context}, worst row, dB", 20 * math.log10(worst), least=40)
        return missed

    def eviction(self) -> bool:
        """transformers scores some answers of a long chat, after the tokens that the model still saw."""
        tokenizer, longest = reference()[0], self.lengths[-1]
        texts = [tokenizer.decode(tokenizer(text)["input_ids"][:110]) for text in self.paragraphs]
        messages = [f"Summarize this text:\n\n{text}" for text in texts[: 3 * longest // 176 + 1]]
        words = ["llm", "run", "-a", self.bundle("several", MODEL, self.lengths), "--seed", 0, "--seq_len", 200]
        answers = hexcast(*words, "--prompt", *messages)["answers"]
        sink = next(i for i, (a, b) in enumerate(zip(prompt_for("a"), prompt_for("1"), strict=True)) if a != b)

        in_chat: dict[bool, list[torch.Tensor]] = {False: [], True: []}
        alone: dict[bool, list[torch.Tensor]] = {False: [], True: []}
        for message, answer in list(zip(messages, answers, strict=True))[:: max(len(answers) // 17, 1)]:
            prompt, evicted = answer["prompt_tokens"], answer["evicted_tokens"]
            in_chat[evicted > 0].append(losses_of(prompt[:sink] + prompt[sink + evicted :], answer["tokens"]))
            alone[evicted > 0].append(losses_of(prompt_for(message), answer["tokens"]))
        # An answer that repeats an earlier one is likely in the chat, and unlikely after its own message alone.
        for title, losses in (("after their own message alone", alone), ("in the chat", in_chat)):
            before, after = (float(torch.cat(losses[is_after]).mean().exp()) for is_after in (False, True))
            print(f"perplexity of the answers {title}: {before:.2f} before the first eviction, {after:.2f} after it")
        missed = misses("the chat's length in contexts", len(answers[-1]["prompt_tokens"]) / longest, least=3)
        return missed | misses("perplexity in the chat after eviction, over that before", after / before, most=1.25)


def main() -> None:
    parts: dict[str, Callable[[Bench], bool]] = {
        part.__name__: part for part in (Bench.speculation, Bench.draft, Bench.contexts, Bench.eviction)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a folder with calibration.txt and evaluation.txt of WikiText-2")
    parser.add_argument("work", type=Path, help="a folder for the bundles")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--contexts", nargs=3, type=int, default=CONTEXTS, help="for the parts contexts and eviction")
    options = parser.parse_args()
    bench = Bench(options.texts.resolve(), options.work.resolve(), options.contexts)
    sys.exit(sum(parts[name](bench) for name in options.parts) > 0)


if __name__ == "__main__":
    main()
