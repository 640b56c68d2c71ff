"""The files that users ship say nothing about their samples, their source code or their machine."""

import zipfile
from collections import OrderedDict, namedtuple
from pathlib import Path

import torch
from harness import CHIP, Case, function, hexcast, run_in_pytorch, sqnr
from torch import nn, randn
from torch.utils import _pytree as pytree


class Private(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(16, 8)

    def forward(self, x, ids):
        return self.encoder(x).tanh(), ids ^ 5  # a trade secret


def all_bytes(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(name.encode() + archive.read(name) for name in archive.namelist())


def test_shipped_files_hold_nothing_private(tmp_path, stock):
    samples = [(randn(1, 16), torch.randint(1 << 30, (1, 4))) for _ in range(4)]
    program = torch.export.export(Private().eval(), samples[0])
    for node in program.graph.nodes:
        node.meta["custom"] = {"checkpoint": str(tmp_path / "best.ckpt")}
    case = Case.save(tmp_path, program, samples)
    secrets = [each.numpy().tobytes() for each in samples[0]]
    secrets += [text.encode() for text in ("trade secret", Path(__file__).name, str(tmp_path), "site-packages")]
    assert all(each in all_bytes(case.model) for each in secrets)

    pte = case.compile("16a8w")
    fp16 = Path(hexcast("compile", "-a", case.model, "-m", CHIP, "-o", tmp_path / "fp16")["pte"])
    for path in [*pte.parent.iterdir(), *fp16.parent.iterdir()]:
        assert [each for each in secrets if each in all_bytes(path)] == [], path.name
    for path in (pte, pte.with_suffix(".pt2"), pte.with_suffix(".svg")):
        assert b"encoder" in all_bytes(path)
    assert sqnr(case.expected(), run_in_pytorch(pte.with_suffix(".pt2"), samples)) > 30
    assert sqnr(case.expected(), stock.run(pte, samples)) > 30


Pair = namedtuple("Pair", "left right")
pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


def test_pytorch_runs_a_quantized_model_with_any_containers(save):
    sample = (Pair(randn(4), randn(4)), OrderedDict(gain=randn(4)))
    case = save(function(lambda pair, named: pair.left * named["gain"] + pair.right), sample)
    assert sqnr(case.expected(), run_in_pytorch(case.quantize("16a8w"), case.samples)) > 50
