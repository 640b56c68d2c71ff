"""Predicted latencies, and the builds that go by them."""

import itertools
from pathlib import Path

import pytest
import torch
from harness import CHIP, Case, failure, hexcast, run, sqnr
from torch import nn, randn

UNCHECKED = ["--emulate", 0]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A CNN whose layers take longer than its call."""
    torch.manual_seed(0)
    layers = [each for _ in range(3) for each in (nn.Conv2d(64, 64, 3, padding=1), nn.GELU())]
    model = nn.Sequential(nn.Conv2d(4, 64, 1), *layers, nn.Conv2d(64, 4, 1))
    return Case.export(tmp_path_factory.mktemp("latency"), model, [(randn(1, 4, 48, 48),) for _ in range(16)])


def latency_on(chip, case, folder):
    return hexcast("compile", "-a", case.model, "-m", chip, *UNCHECKED, "-o", folder)["latency_ms"]


def build(case, folder, *flags, status=0):
    return hexcast(
        "build", "-a", case.model, "-i", case.list, "-m", CHIP, *UNCHECKED, "-o", folder, *flags, status=status
    )


def test_every_chip_starts_from_the_estimate_for_the_reference_chip(case, tmp_path):
    reference = hexcast("compile", "-a", case.model, "-m", "SA8255", *UNCHECKED, "-o", tmp_path)
    measured, unmeasured = (latency_on(chip, case, tmp_path) for chip in ("SM8850", "SM8845"))
    for latency in (reference["latency_ms"], measured, unmeasured):
        assert latency["basis"]["estimate_ms"] == reference["estimate"]["microseconds"] / 1000
        assert 0 < latency["low"] < latency["predicted"] < latency["high"]
        assert "prediction" in latency["note"]
    assert measured["predicted"] < reference["latency_ms"]["predicted"]
    assert unmeasured["low"] < measured["low"] and unmeasured["high"] > measured["high"]
    assert "SM8845 has no measurements" in unmeasured["note"] and "no measurements" not in measured["note"]


@pytest.mark.parametrize("format", ["pte", "onnx"])
def test_a_compiled_file_keeps_its_prediction(case, tmp_path, format):
    result = hexcast("compile", "-a", case.model, "-m", CHIP, *UNCHECKED, "--format", format, "-o", tmp_path)
    del result["latency_ms"]["basis"]
    assert hexcast("inspect", "-a", result[format])["latency_ms"] == result["latency_ms"]
    assert "a prediction, not a measurement" in run("inspect", "-a", result[format]).stdout
    rough = hexcast("inspect", "-a", case.model, "-m", CHIP)["latency_ms"]
    assert rough["low"] < result["latency_ms"]["high"] and result["latency_ms"]["low"] < rough["high"]


def test_the_frontier_and_a_target_for_latency(case, tmp_path):
    result = build(case, tmp_path, "--frontier")
    models = result["frontier"]
    assert len(models) >= 3 and "<svg" in Path(result["frontier_plot"]).read_text()
    for faster, finer in itertools.pairwise(models):
        assert faster["latency_ms"]["predicted"] < finer["latency_ms"]["predicted"]
        assert faster["sqnr_db"] < finer["sqnr_db"]
    assert all(model["meets_target"] == (model["problems"] == []) for model in models)

    limit = (models[-2]["latency_ms"]["predicted"] + models[-1]["latency_ms"]["predicted"]) / 2
    within = build(case, tmp_path, "--target_latency", limit)
    assert within["latency_ms"]["predicted"] <= limit
    assert within["sqnr_db"]["float_vs_quantized"] > models[-2]["sqnr_db"] - 0.5
    assert not list(tmp_path.glob("*frontier*"))

    missed = build(case, tmp_path, "--target_latency", 0.01, "--frontier", status=3)
    assert all("0.01 ms are allowed" in str(model["problems"]) for model in missed["frontier"])
    assert missed["latency_ms"]["predicted"] <= models[0]["latency_ms"]["predicted"]
    assert "0.01 ms are allowed" in str(missed["check"]["problems"])


def test_a_group_norm_costs_little_beside_its_convolution(save, stock, tmp_path):
    def estimate_and_sqnr(norm):
        case = save(nn.Sequential(nn.Conv2d(8, 32, 3), norm, nn.Conv2d(32, 8, 3)), (randn(1, 8, 40, 40),))
        result = hexcast("compile", "-a", case.quantize("16a8w"), "-m", "SA8255", *UNCHECKED, "-o", tmp_path)
        return result["estimate"]["microseconds"], sqnr(case.expected(), stock.run(case.compile("16a8w"), case.samples))

    norm = nn.GroupNorm(8, 32)
    nn.init.uniform_(norm.weight, -2, 2)
    nn.init.normal_(norm.bias)
    with_norm, decibels = estimate_and_sqnr(norm)
    assert decibels > 35 and with_norm < 1.5 * estimate_and_sqnr(nn.ReLU())[0]


@pytest.mark.parametrize("channels", [8, 40])
def test_a_channel_multiplier_costs_little_at_8_bits(save, stock, tmp_path, channels):
    depthwise = nn.Conv2d(channels, 2 * channels, 3, stride=2, padding=1, groups=channels)
    case = save(nn.Sequential(nn.Conv2d(3, channels, 1), depthwise, nn.ReLU()), (randn(1, 3, 32, 32),))
    result = hexcast("compile", "-a", case.quantize("8a8w"), "-m", "SA8255", *UNCHECKED, "-o", tmp_path)
    assert result["estimate"]["microseconds"] < 200
    assert sqnr(case.expected(), stock.run(result["pte"], case.samples)) > 30


@pytest.mark.slow
def test_a_model_of_the_frontier_runs_and_its_recipe_repeats_it(case, tmp_path, stock):
    model = build(case, tmp_path, "--frontier")["frontier"][1]
    assert sqnr(case.expected()[:1], stock.run(model["pte"], case.samples[:1])) > model["sqnr_db"] - 3
    again = build(case, tmp_path / "again", "--recipe", model["recipe"])
    assert again["sqnr_db"]["float_vs_quantized"] == pytest.approx(model["sqnr_db"])
    assert again["latency_ms"] == model["latency_ms"]


@pytest.mark.parametrize("flags", [["--frontier"], ["--target_latency", 1]])
def test_a_fixed_scheme_has_no_trade_off(case, tmp_path, flags):
    words = ["build", "-a", case.model, "-i", case.list, "-m", CHIP, "-c", "16a8w", "-o", tmp_path, *flags]
    assert "auto" in failure(*words, status=2)
