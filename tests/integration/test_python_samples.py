"""What the Python module makes of batches and labels, and a loaded model in forked children."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from harness import PROGRAM, ROOT
from torch import nn, randn
from torch.utils.data import DataLoader, TensorDataset

PACKAGE = Path(PROGRAM).parents[1] / "package"
sys.path.insert(0, str(PACKAGE))

import hexcast  # noqa: E402


def quantized_inputs(model, samples, folder):
    """The shapes of the quantized model's inputs, and the number of samples."""
    result = hexcast.quantize(model, samples, config="16a8w", output_folder=folder)
    return {
        each["name"]: each["shape"] for each in hexcast.inspect(result.quantized).inputs
    }, result.calibration_samples


class OptionalBias(nn.Linear):
    def forward(self, x, bias=None):
        y = super().forward(x)
        return y if bias is None else y + bias[:, None]


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 8)

    def forward(self, input_ids=None, attention_mask=None, token_type_ids=None):
        return {"pooled": (self.table(input_ids) * attention_mask[..., None]).sum(1)}


def test_a_label_never_becomes_an_optional_argument(tmp_path):
    model, x, labels = OptionalBias(4, 3), randn(16, 4), torch.arange(16) % 3
    with pytest.raises(hexcast.UsageError, match="may be a label, or the optional argument `bias`"):
        quantized_inputs(model, DataLoader(TensorDataset(x, labels), batch_size=4), tmp_path)
    named = DataLoader([{"x": row, "label": label} for row, label in zip(x, labels, strict=True)], batch_size=4)
    assert quantized_inputs(model, named, tmp_path) == ({"x": [1, 4]}, 16)


def test_a_tokenizers_batch_is_its_texts(tmp_path):
    from transformers import BatchEncoding

    ids = torch.randint(50, (16, 12))
    mask = (torch.arange(12) < torch.randint(3, 13, (16, 1))).long()
    loader = DataLoader(TensorDataset(ids, mask), batch_size=8)
    for samples in (BatchEncoding({"input_ids": ids, "attention_mask": mask}), loader):
        assert quantized_inputs(Encoder(), samples, tmp_path) == ({"input_ids": [1, 12], "attention_mask": [1, 12]}, 16)


class Recurrent(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.gru = nn.GRU(4, 4, batch_first=batch_first)

    def forward(self, x):
        return self.gru(x)[0]


def test_one_tensor_is_a_batch_only_if_its_rows_are_independent(tmp_path):
    x = randn(16, 2, 4)
    assert quantized_inputs(Recurrent(batch_first=True), x, tmp_path) == ({"x": [1, 2, 4]}, 16)
    assert quantized_inputs(Recurrent(batch_first=False), x, tmp_path) == ({"x": [16, 2, 4]}, 1)


def test_a_loader_of_sequence_first_batches_is_refused(tmp_path):
    loader = DataLoader(randn(8, 5, 4), batch_size=2, collate_fn=lambda rows: torch.stack(rows, 1))
    with pytest.raises(hexcast.UsageError, match="first axis is not its batch"):
        quantized_inputs(Recurrent(batch_first=False), loader, tmp_path)


FORKS = """
import multiprocessing, os, signal, sys
import hexcast, numpy

compiled = hexcast.compile(sys.argv[1] + "/shapes.pt2", soc="SM8750", output_folder="out")
model = hexcast.load(compiled.pte)
samples = [numpy.load(f"{sys.argv[1]}/evaluation/0{number}.npy") for number in range(4)]
expected = [model(sample) for sample in samples]

on_host = hexcast.load(sys.argv[1] + "/shapes.pt2")
exact = on_host(samples[0])

def is_right(number):
    assert numpy.array_equal(on_host(samples[0]), exact)
    return numpy.array_equal(model(samples[number]), expected[number])

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert all(pool.map(is_right, range(4)))
if os.fork() == 0:
    signal.alarm(60)
    del model
    sys.exit(0)
assert os.wait()[1] == 0 and is_right(0)
"""


def test_a_loaded_model_works_in_forked_children_and_in_their_parent(tmp_path):
    command = [sys.executable, "-c", FORKS, ROOT / "examples/shapes"]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(PACKAGE)}, timeout=300)
