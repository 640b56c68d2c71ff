"""Writes small files with a released hexcast, and its results beside them: HEXCAST=PROGRAM write.py FOLDER.

The folder 0.1.0 came from commit 43c8f40. That release records absolute paths, so give a folder with a neutral name.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from torch import nn

PROMPT = "the chip runs the model"


def hexcast(*words):
    done = subprocess.run([os.environ["HEXCAST"], *map(str, words), "--json"], check=True, capture_output=True)
    return json.loads(done.stdout)


def outputs_of(model, count):
    hexcast("execute", "-a", model, "-i", "samples.npy", "-o", "outputs")
    return torch.cat([torch.load(f"outputs/output_{number}_0.pt") for number in range(count)]).numpy()


def write_model():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 8), nn.GELU(), nn.Linear(8, 4))
    samples = torch.randn(32, 3, 6, 6)
    np.save("samples.npy", samples.numpy())
    program = torch.export.export(model.eval(), (samples[:1].clone(),))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, "model.pt2")
    hexcast("build", "-a", "model.pt2", "-i", "samples.npy", "-m", "SM8750", "--target_sqnr", 40, "-o", ".")
    results = {kind: outputs_of(f"model_quantized.{kind}", len(samples)) for kind in ("pt2", "pte")}
    np.savez("results.npz", **results)


def write_bundle():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: number for number, token in enumerate(["<s>", "</s>", *alphabet])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=258, bos_token_id=0, eos_token_id=1, initializer_range=0.2, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained("checkpoint")
    tokenizer.save("checkpoint/tokenizer.json", pretty=False)
    flags = ["-m", "SM8650", "--max_seq_len", 32, "--prefill_ar_len", 8, "--calibration_tokens", 256]
    hexcast("llm", "build", "-a", "checkpoint", "--ptq", "16a8w", "-o", "bundle", *flags)
    flags = ["--prompt", PROMPT, "--raw", "--temperature", 0, "--ignore_eos", "--seq_len", 30]
    for place in ("host", "emulator"):
        hexcast("llm", "run", "-a", "bundle", "--on", place, "--save_logits", f"logits_{place}.pt", *flags)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    torch.manual_seed(0)
    write_model()
    write_bundle()
