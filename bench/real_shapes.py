"""Builds random models with the shapes of real ones (hybrid, context 512, SM8650), and fails past their bars."""

import argparse
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from smollm2 import MODEL as TOKENIZER
from tools import measured_hexcast, misses

LLAMA_1B = {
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
GEMMA_4_E2B = {
    "hidden_size": 1536,
    "intermediate_size": 6144,
    "num_hidden_layers": 35,
    "num_key_value_heads": 1,
    "layer_types": (["sliding_attention"] * 4 + ["full_attention"]) * 7,
    "num_kv_shared_layers": 20,
    "use_double_wide_mlp": True,
    "final_logit_softcapping": 30.0,
}
QWEN_3_5_SMALLEST = {
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 16,
    "tie_word_embeddings": True,
}


@dataclass
class Shape:
    model_type: str
    settings: dict[str, Any]
    most_gigabytes: float
    most_minutes: float = math.inf


SHAPES = {
    "llama-3.2-1b": Shape("llama", LLAMA_1B, 5, 15),
    "qwen3.5-0.8b": Shape("qwen3_5_text", QWEN_3_5_SMALLEST, 16),
    "gemma-4-e2b": Shape("gemma4_text", GEMMA_4_E2B, 16),
}


def save_random_model(shape: Shape, folder: Path) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(shape.model_type, **shape.settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    if shape.model_type == "gemma4_text":
        # Gemma 4 does not scale its attention scores. With gains of 1, any rounding changes what a token attends to.
        for name, gains in model.state_dict().items():
            if name.endswith("k_norm.weight"):
                gains /= math.sqrt(len(gains))
    model.save_pretrained(folder, max_shard_size="2GB")
    transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)


def misses_a_bar(name: str, work: Path, flags: list[object]) -> bool:
    shape = SHAPES[name]
    if not (work / "model" / "tokenizer.json").exists():
        save_random_model(shape, work / "model")
    built, cost = measured_hexcast(work, "llm", "build", "-a", "model", "-o", "bundle", "-m", "SM8650", *flags)
    step = built["estimates"]["kv_forward"]
    print(f"{name}: {built['verdict']}")
    missed = [
        misses("build, minutes", cost.seconds / 60, most=shape.most_minutes),
        misses("build's peak, GB", cost.megabytes / 1000, most=shape.most_gigabytes),
        misses(".pte, GB", built["pte_bytes"] / 1e9),
        misses("moved in a decode step, GB", (step["read_bytes"] + step["written_bytes"]) / 1e9),
        misses("predicted tokens a second", built["tokens_per_second"]["predicted"]),
    ]
    return any(missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="to calibrate on")
    parser.add_argument("work", type=Path, help="a folder for the models and the bundles")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--ptq", default="16a4w")
    parser.add_argument("--emulate", type=int, default=1, choices=[0, 1])
    options = parser.parse_args()
    flags: list[object] = ["--ptq", options.ptq, "--calibration", options.text.resolve(), "--emulate", options.emulate]
    missed = [misses_a_bar(name, options.work.resolve() / name, flags) for name in options.shapes]
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
