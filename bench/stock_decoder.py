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

    context = constant("get_max_context_len")
    windows = [context]
    if "get_sliding_window" in program.method_names:
        windows.append(constant("get_sliding_window"))
    methods = {name: program.load_method(name) for name in ("prefill_forward", "kv_forward")}
    metadata = methods["kv_forward"].metadata
    shapes = [metadata.input_tensor_meta(i).sizes() for i in range(len(windows) + 2, metadata.num_inputs())]
    # A recurrent state has an index before it, and ports of rank 3.
    states = [torch.zeros(shape) for shape in shapes if len(shape) == 3]
    layers = sum(len(shape) == 4 for shape in shapes) // 2
    axes = [3] * layers + [2] * layers
    caches = [
        torch.zeros(*shape[:axis], context, *shape[axis + 1 :]) for shape, axis in zip(shapes, axes, strict=False)
    ]
    cache_type = torch.uint8 if constant("get_kv_io_bit_width") == 8 else torch.uint16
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
        if states:
            inputs += [torch.tensor([len(chunk) - 1], dtype=torch.int32), *states]
        logits, *entries = method.execute(inputs)
        states = [state.clone() for state in entries[len(caches) :]]
        for cache, entry, axis in zip(caches, entries, axes, strict=False):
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
