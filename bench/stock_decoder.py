"""Runs both methods of a bundle in stock ExecuTorch on the emulator, and fails unless its logits equal hexcast's.

The bundle must be built with --no_weight_sharing.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from stock import restart_with_qnn_on_loader_path
from tools import hexcast


def run_decoder(pte: Path, tokens: list[int] | torch.Tensor, prompt_length: int) -> torch.Tensor:
    """The logits of each position, with the masks and caches that ExecuTorch's qnn_llama_runner would pass.

    A decoder that takes embeddings gets a row of them for each token.
    """
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(pte)

    def constant(name: str) -> Any:
        return program.load_method(name).execute([])[0]

    layers, context = constant("get_n_layers"), constant("get_max_context_len")
    heads, size = constant("get_n_kv_heads"), constant("get_head_dim")
    windows = [context]
    if "get_sliding_window" in program.method_names:
        windows.append(constant("get_sliding_window"))
    axes = [3] * layers + [2] * layers
    caches = [torch.zeros(1, heads, context, size).transpose(2, axis) for axis in axes]
    cache_type = torch.uint8 if constant("get_kv_io_bit_width") == 8 else torch.uint16
    methods = {name: program.load_method(name) for name in ("prefill_forward", "kv_forward")}
    rows: list[torch.Tensor] = []
    while len(rows) < len(tokens):
        past = len(rows)
        # A prompt's single last token goes through the cheaper method.
        method = methods["prefill_forward" if past + 1 < prompt_length else "kv_forward"]
        width = method.metadata.input_tensor_meta(0).sizes()[1]
        chunk = tokens[past : min(past + width, prompt_length) if past < prompt_length else past + 1]
        positions, slots = torch.arange(past, past + width), torch.arange(context - width)
        distance = positions[:, None] - torch.cat([slots.where(slots < past, context), positions])
        masks = [(((distance >= 0) & (distance < each)) * 65535)[None, None].to(torch.uint16) for each in windows]
        given = chunk if isinstance(chunk, torch.Tensor) else torch.tensor(chunk, dtype=torch.int32)
        padded = torch.cat([given, given.new_zeros(width - len(chunk), *given.shape[1:])])[None]
        known = [cache.narrow(axis, 0, context - width).contiguous() for cache, axis in zip(caches, axes, strict=True)]
        inputs = [padded, *masks, positions[None].int(), *(each.to(cache_type) for each in known)]
        logits, *entries = method.execute(inputs)
        for cache, entry, axis in zip(caches, entries, axes, strict=True):
            cache.narrow(axis, past, width).copy_(entry.float())
        rows += list(logits[0, : len(chunk)].float())
    return torch.stack(rows).sub(constant("get_logits_zero_point")).mul(constant("get_logits_scale"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--seq_len", type=int, default=8, help="the tokens of prompt and answer together")
    options = parser.parse_args()
    restart_with_qnn_on_loader_path()

    with tempfile.NamedTemporaryFile(suffix=".pt") as file:
        flags = ["--on", "emulator", "--raw", "--temperature", 0, "--ignore_eos", "--save_logits", file.name]
        words = ["llm", "run", "-a", options.bundle, "--prompt", options.prompt, "--seq_len", options.seq_len, *flags]
        answer = hexcast(*words)["answers"][0]
        ours = torch.load(file.name)
    prompt = answer["prompt_tokens"]
    stock = run_decoder(options.bundle / "model.pte", prompt + answer["tokens"][:-1], len(prompt))[len(prompt) - 1 :]
    different = int((stock != ours).sum())
    print(f"{answer['text']!r}: {different} of {ours.numel()} logits differ")
    sys.exit(different > 0)


if __name__ == "__main__":
    main()
