"""Builds a random model of Llama 3.2 1B's shape at 16a4w (hybrid, context 512, SM8650), and fails past its bars."""

import argparse
import sys
from pathlib import Path

import torch
import transformers
from smollm2 import MODEL as TOKENIZER
from tools import measured_hexcast, misses

SHAPE = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
    "max_position_embeddings": 131072,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 500000.0,
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}


def save_random_model(folder: Path) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("llama", **SHAPE)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="to calibrate on")
    parser.add_argument("work", type=Path, help="a folder for the model and the bundle")
    options = parser.parse_args()
    work = options.work.resolve()
    if not (work / "model" / "tokenizer.json").exists():
        save_random_model(work / "model")

    flags = ["-m", "SM8650", "--ptq", "16a4w", "--calibration", options.text.resolve()]
    built, cost = measured_hexcast(work, "llm", "build", "-a", "model", "-o", "bundle", *flags)
    step = built["estimates"]["kv_forward"]
    missed = [
        misses("build, minutes", cost.seconds / 60, most=40),
        misses("build's peak, GB", cost.megabytes / 1000, most=8),
        misses(".pte, GB", built["pte_bytes"] / 1e9, most=1.1),
        misses("moved in a decode step, GB", (step["read_bytes"] + step["written_bytes"]) / 1e9, most=0.95),
    ]
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
