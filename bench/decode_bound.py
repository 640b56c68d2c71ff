"""Bounds the tokens a second of Llama 3.2 1B's shape on SM8650 by its memory traffic. A bound is no speed.

Qualcomm's compiler estimates the traffic of one block with that model's attention, in each method and context. What
that adds to decoding at the shortest context, times the number of blocks, is added to the whole model's figure.
"""

import argparse
from pathlib import Path

import tokenizers
import torch
import transformers
from real_shapes import LLAMA_1B
from tools import hexcast

CONTEXTS = [512, 1024, 4096]
BYTES_A_SECOND = 59e9
BLOCKS, VOCABULARY, PREFILL_TOKENS = 16, 128256, 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the model and the bundle")
    parser.add_argument("--step_gb", type=float, default=0.83, help="a decode step's traffic, from real_shapes.py")
    options = parser.parse_args()
    torch.manual_seed(0)
    small = {"num_hidden_layers": 1, "intermediate_size": 256, "vocab_size": 512, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model("llama", **LLAMA_1B | small)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(options.work / "model")
    letters = tokenizers.Tokenizer(tokenizers.models.BPE({chr(code): code for code in range(128)}, []))
    transformers.PreTrainedTokenizerFast(tokenizer_object=letters).save_pretrained(options.work / "model")
    (options.work / "text.txt").write_text("Any text will do. " * 200)

    flags: list[object] = ["-m", "SM8650", "--ptq", "16a4w", "--emulate", 0, "--calibration", options.work / "text.txt"]
    flags += ["--max_seq_len", CONTEXTS[-1], "--shorter_contexts", *CONTEXTS[:-1]]
    estimates = hexcast("llm", "build", "-a", options.work / "model", "-o", options.work / "bundle", *flags)[
        "estimates"
    ]

    def moved(stem: str, context: int) -> int:
        estimate = estimates[stem if context == CONTEXTS[-1] else f"{stem}_{context}"]
        return int(estimate["read_bytes"] + estimate["written_bytes"])

    for context in CONTEXTS:
        for stem, logits in (("kv_forward", 0), ("prefill_forward", (PREFILL_TOKENS - 1) * VOCABULARY * 2)):
            total = options.step_gb * 1e9 + BLOCKS * (moved(stem, context) - moved("kv_forward", CONTEXTS[0])) + logits
            print(f"{stem} at {context}: {total / 1e9:.2f} GB, so at most {BYTES_A_SECOND / total:.1f} steps a second")


if __name__ == "__main__":
    main()
