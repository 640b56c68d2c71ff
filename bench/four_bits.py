"""Sets SmolLM2 at 16a4w_block (hybrid, context 512, SM8650) beside llama.cpp's 4-bit formats, on the same windows.

llama.cpp's files are dequantized and run in transformers, so its figures lack the rounding of its activations. The
program llama-quantize must be on the PATH: bench/speed/install_programs.py installs it.
"""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers
from cost import measure
from speed import write_gguf
from tools import hexcast, measured_hexcast, misses

CONTEXT = 512
MOST_RISE_PERCENT = {"135M": 4.5, "360M": 4, "1.7B": 3}
FORMATS = ["Q4_0", "Q4_K_M"]


def load_dequantized(name: str, file: Path) -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}
    for key, parameter in model.named_parameters():
        tensor = stored[f"{names[key.removesuffix('.weight')]}.weight"]
        weight = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if key.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.reshape(-1, model.config.head_dim // 2, 2, weight.shape[1]).transpose(1, 2)
        parameter.copy_(weight.reshape(parameter.shape))
    return model


def log_probabilities(model: Any, windows: torch.Tensor) -> Any:
    return (model(window[None]).logits[0].log_softmax(-1) for window in windows)


def figures_of_llama_cpp(name: str, texts: list[Path], work: Path) -> dict[tuple[str, Path], tuple[float, float]]:
    """For each format and text, the KL divergence and the rise in perplexity in percent."""
    reference = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    figures = {}
    for kind in FORMATS:
        model = load_dequantized(name, work / f"{kind}.gguf")
        for text in texts:
            tokens = tokenizer(text.read_text(encoding="utf-8"))["input_ids"]
            windows = torch.tensor(tokens[: len(tokens) // CONTEXT * CONTEXT]).view(-1, CONTEXT)
            divergence = added_loss = 0.0
            pairs = zip(log_probabilities(reference, windows), log_probabilities(model, windows), strict=True)
            for window, (wanted, found) in zip(windows, pairs, strict=True):
                divergence += float((wanted.exp() * (wanted - found)).sum(-1).mean()) / len(windows)
                added_loss += float((wanted - found)[:-1].gather(1, window[1:, None]).mean()) / len(windows)
            figures[kind, text] = divergence, 100 * math.expm1(added_loss)
    return figures


def weight_megabytes(file: Path) -> float:
    """A decode step reads all weights, as the embedding table is the LM head too."""
    return sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(file).tensors) / 1e6


def misses_a_bar(size: str, calibration: Path, texts: list[Path], work: Path) -> bool:
    name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    flags = ["-m", "SM8650", "--ptq", "16a4w_block", "--calibration", calibration]
    built, cost = measured_hexcast(work, "llm", "build", "-a", name, "-o", "bundle", *flags)
    print(f"{size}: {built['pte_bytes'] / 1e6:.1f} MB, built in {cost.seconds:.0f} s and {cost.megabytes:.0f} MB")

    write_gguf.main(name, work)
    for kind in FORMATS:
        measure(["llama-quantize", "f32.gguf", f"{kind}.gguf", kind], os.environ, work)
        print(f"{size}: {kind} has {weight_megabytes(work / f'{kind}.gguf'):.1f} MB of weights")
    config = transformers.AutoConfig.from_pretrained(name)
    # This counts the NPU's code as weights too. Of the embedding table, a step reads one row.
    read = (built["pte_bytes"] - config.vocab_size * config.hidden_size) / 1e6
    missed = [misses(f"{size}: the .pte without its table, MB", read, most=1.1 * weight_megabytes(work / "Q4_0.gguf"))]

    theirs = figures_of_llama_cpp(name, texts, work)
    for text in texts:
        for kind in FORMATS:
            print(
                f"{size}, {text.name}, {kind}: KL divergence {theirs[kind, text][0]:.4f}, {theirs[kind, text][1]:+.2f}%"
            )
        ours = hexcast("llm", "eval", "-a", work / "bundle", "--eval_methods", "perplexity", "--text", text)
        missed += [
            misses(f"{size}, {text.name}: KL divergence", ours["kl_divergence"]["text"], most=theirs["Q4_0", text][0]),
            misses(f"{size}, {text.name}: rise, %", ours["perplexity_rise"]["quantized"], most=MOST_RISE_PERCENT[size]),
        ]
    return any(missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calibration", type=Path)
    parser.add_argument("work", type=Path, help="a folder for the bundles and llama.cpp's files")
    parser.add_argument("--texts", nargs="+", type=Path, required=True, help="to measure on")
    parser.add_argument("--sizes", nargs="+", choices=MOST_RISE_PERCENT, default=list(MOST_RISE_PERCENT))
    options = parser.parse_args()
    texts = [text.resolve() for text in options.texts]
    work = options.work.resolve()
    missed = [misses_a_bar(size, options.calibration.resolve(), texts, work / size) for size in options.sizes]
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
