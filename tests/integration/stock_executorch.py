"""Serves harness.StockRuntime: pickled calls on standard input, and their results on standard output."""

import os
import pickle
import sys
import traceback
from pathlib import Path


def run(pte, samples):
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(pte)
    method = program.load_method("forward")
    return [[each.clone() for each in method.execute([x.contiguous() for x in sample])] for sample in samples]


def run_decoder(pte, tokens, prompt_length):
    """The logits of each position, with the masks and caches that ExecuTorch's qnn_llama_runner would pass."""
    import torch
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(pte)

    def constant(name):
        return program.load_method(name).execute([])[0]

    layers, context = constant("get_n_layers"), constant("get_max_context_len")
    heads, size = constant("get_n_kv_heads"), constant("get_head_dim")
    windows = [context, constant("get_sliding_window")]
    axes = [3] * layers + [2] * layers
    caches = [torch.zeros(1, heads, context, size).transpose(2, axis) for axis in axes]
    methods = {name: program.load_method(name) for name in ("prefill_forward", "kv_forward")}
    rows = []
    while len(rows) < len(tokens):
        past = len(rows)
        method = methods["prefill_forward" if past < prompt_length else "kv_forward"]
        width = method.metadata.input_tensor_meta(0).sizes()[1]
        chunk = tokens[past : min(past + width, prompt_length) if past < prompt_length else past + 1]
        positions, slots = torch.arange(past, past + width), torch.arange(context - width)
        distance = positions[:, None] - torch.cat([slots.where(slots < past, context), positions])
        masks = [(((distance >= 0) & (distance < each)) * 65535)[None, None].to(torch.uint16) for each in windows]
        padded = torch.tensor([chunk + [0] * (width - len(chunk))], dtype=torch.int32)
        inputs = [cache.narrow(axis, 0, context - width).contiguous() for cache, axis in zip(caches, axes, strict=True)]
        inputs = [padded, *masks, positions[None].int(), *(each.to(torch.uint16) for each in inputs)]
        logits, *entries = method.execute(inputs)
        for cache, entry, axis in zip(caches, entries, axes, strict=True):
            cache.narrow(axis, past, width).copy_(entry.float())
        rows += list(logits[0, : len(chunk)].float())
    return (torch.stack(rows) - constant("get_logits_zero_point")) * constant("get_logits_scale")


def cpu_kernels(pte):
    from executorch.exir._serialize._program import deserialize_pte_binary

    plans = deserialize_pte_binary(Path(pte).read_bytes()).program.execution_plan
    return sorted(kernel.name for plan in plans for kernel in plan.operators)


def cli(*words):
    from executorch.examples.qualcomm.util_scripts import cli as program

    sys.argv = ["cli", *words]
    program.main()


def serve():
    # Qualcomm's libraries print to standard output.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = globals()[name](*arguments), None
        except Exception:
            reply = None, traceback.format_exc()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
