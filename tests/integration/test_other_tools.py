"""Files that ExecuTorch and Qualcomm's tools made."""

import struct

import pytest
import torch
from harness import CHIP, Case, Lambda, failure, hexcast, run_in_pytorch, sqnr
from torch import nn, randn


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    def body(m, x):
        x = torch.cat([m.conv(x).relu(), x.sigmoid()], 1).flatten(2)
        x = m.norm(m.linear(x))
        return (x @ x.transpose(1, 2) / 8).softmax(-1), x.mean(1)

    torch.manual_seed(0)
    module = Lambda(body, conv=nn.Conv2d(3, 5, 3, padding=1), linear=nn.Linear(36, 16), norm=nn.LayerNorm(16))
    return Case.export(tmp_path_factory.mktemp("peer"), module, [(randn(1, 3, 6, 6),), (randn(1, 3, 6, 6),)])


def quantize_with_executorch(case, stock, folder, scheme, *flags):
    stock.cli("quantize", "-a", case.model, "-i", case.list, "-c", f"use_{scheme}", "-m", CHIP, "-o", folder, *flags)
    return folder / "model_quantized.pt2"


@pytest.mark.parametrize(
    ("scheme", "flags", "floor"),
    [("8a8w", [], 28), ("16a8w", [], 45), ("16a8w", ["--per_channel", "--per_row"], 45), ("16a4w", [], 40)],
)
@pytest.mark.slow
def test_a_model_that_executorch_quantized_keeps_its_encodings(case, stock, tmp_path, scheme, flags, floor):
    quantized = quantize_with_executorch(case, stock, tmp_path, scheme, *flags)
    expected = run_in_pytorch(quantized, case.samples)
    assert sqnr(expected, case.execute(quantized)) > 60
    result = hexcast("compile", "-a", quantized, "-m", CHIP, "-o", tmp_path, "--no_fallback")
    assert result["in_fp16"] == []
    assert sqnr(expected, stock.run(tmp_path / "model_quantized.pte", case.samples)) > floor


@pytest.mark.slow
def test_a_pte_that_executorch_built_runs_compares_and_is_described(case, stock, tmp_path):
    stock.cli("compile", "-a", quantize_with_executorch(case, stock, tmp_path, "16a8w"), "-m", CHIP, "-o", tmp_path)
    pte = tmp_path / "model_quantized.pte"
    found = sqnr(case.expected(), case.execute(pte))
    assert found > 20
    compared = hexcast("compare", "-i", case.list, "--float", case.model, "--compiled", pte, "-o", tmp_path)
    assert compared["sqnr_db"]["float_vs_compiled"] == pytest.approx(found, abs=0.1)
    described = hexcast("inspect", pte)
    assert CHIP in described["chip"] and described["inputs"][0]["shape"] == [1, 3, 6, 6]


def context_binary_of(pte):
    data = pte.read_bytes()
    start = data.index(struct.pack("<I", 0x5678ABCD))
    (size,) = struct.unpack_from("<Q", data, start + 12)
    return data[start + 256 : start + 256 + size]


def test_a_ready_context_binary_is_wrapped_and_drawn(case, stock, tmp_path):
    binary = tmp_path / "ready.bin"
    binary.write_bytes(context_binary_of(case.compile()))
    assert hexcast("inspect", binary)["inputs"][0]["shape"] == [1, 3, 6, 6]
    hexcast("compile", "-a", binary, "-m", CHIP, "-o", tmp_path)
    assert sqnr(case.expected(), stock.run(tmp_path / "ready.pte", case.samples)) > 45
    assert sqnr(case.expected(), case.execute(tmp_path / "ready.pte")) > 45
    assert "forward" in (tmp_path / "ready.svg").read_text()
    assert "v79" in failure("compile", "-a", binary, "-m", "SM8550", "-o", tmp_path)
