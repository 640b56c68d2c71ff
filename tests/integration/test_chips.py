import re

import pytest
import torch
from harness import Case, Lambda, failure, hexcast, run, sqnr
from torch import nn, randn


@pytest.fixture(scope="module")
def attention(tmp_path_factory):
    def body(m, x):
        x = m.norm(x)
        return (m.query(x) @ x.transpose(1, 2) / 4).softmax(-1) @ x

    torch.manual_seed(0)
    module = Lambda(body, norm=nn.LayerNorm(16), query=nn.Linear(16, 16))
    return Case.export(tmp_path_factory.mktemp("attention"), module, [(randn(1, 8, 16),)])


@pytest.mark.slow
def test_every_chip_compiles_what_the_table_says_it_can(attention, tmp_path):
    message = failure("compile", "-a", attention.model, "-m", "SM1234", "-o", tmp_path)
    chips = re.search("one of (.*), or", message)[1].split(", ")
    assert {"SA8295", "QCM6490", "SM8450", "SM8550", "SM8650", "SM8750", "SM8850", "SW6100"} <= set(chips)
    for chip in chips:
        done = run("compile", "-a", attention.model, "-m", chip, "-o", tmp_path, "--no_fallback", "--emulate", 0)
        assert done.returncode == 0 or "has no fp16" in done.stderr, chip
        attention.compile("8a8w", "--no_fallback", "--emulate", 0, chip=chip)


@pytest.mark.parametrize("chip", ["QCM6490", "SA8295", "SM8450", "SM8550", "SM8850"])
def test_16_bit_attention_is_right_on_each_generation(attention, stock, chip):
    pte = attention.compile("16a8w", "--no_fallback", chip=chip)
    assert sqnr(attention.expected(), stock.run(pte, attention.samples)) > 30


def test_a_model_that_was_quantized_for_a_newer_chip_is_rewritten_with_a_warning(attention, tmp_path):
    result = hexcast("compile", "-a", attention.quantize("16a8w"), "-m", "SM8450", "-o", tmp_path, "--no_fallback")
    assert "cannot multiply two 16-bit tensors" in result["warnings"][0]
    assert sqnr(attention.expected(), attention.execute(tmp_path / "model_quantized.pte")) > 30


def test_what_a_chip_lacks_is_refused_before_calibration(attention, tmp_path):
    common = ["-a", attention.model, "-o", tmp_path]
    assert "16a8w" in failure("quantize", *common, "-i", "missing.txt", "-c", "16a16w", "-m", "SM8450")
    assert "no fp16" in failure("compile", *common, "-m", "QCM6490")


def test_a_chip_can_be_given_by_its_numbers(attention, tmp_path):
    numbers = ["--soc_id", 57, "--htp_arch", 75, "--vtcm_mb", 4]
    assert "v75, 4 MB" in hexcast("compile", "-a", attention.model, "-o", tmp_path, *numbers)["chip"]
    assert sqnr(attention.expected(), attention.execute(tmp_path / "model.pte")) > 45
    assert "--vtcm_mb" in failure("compile", "-a", attention.model, *numbers[:4], status=2)
