import json
import math
from pathlib import Path

import pytest
import torch
from harness import failure, hexcast, run, sqnr
from onnx_models import run_in_onnx_runtime
from torch import nn


@pytest.fixture
def encoder(save):
    layer = nn.TransformerEncoderLayer(128, 2, 128, activation="gelu", batch_first=True, norm_first=True)
    return save(layer.eval(), *[(torch.randn(1, 32, 128),) for _ in range(3)])


def test_tuning_keeps_the_fastest_form_and_the_answer(encoder, tmp_path):
    command = ["build", "-a", encoder.model, "-i", encoder.list, "-c", "16a8w", "-m", "SA8255", "-o", tmp_path]
    plain, tuned = hexcast(*command), hexcast(*command, "--tune")
    trials = tuned["tuning"]
    assert plain["tuning"] == []
    assert len(trials) == 7
    assert trials[0]["estimate"] == plain["estimate"]
    assert [trial["estimate"] for trial in trials if trial["kept"]] == [tuned["estimate"]]
    assert tuned["estimate"]["microseconds"] == min(trial["estimate"]["microseconds"] for trial in trials)
    assert tuned["sqnr_db"]["float_vs_compiled"] == pytest.approx(plain["sqnr_db"]["float_vs_compiled"], abs=0.5)


def test_forms_that_change_nothing_are_not_compiled(save, tmp_path):
    case = save(nn.Conv2d(3, 8, 3), (torch.randn(1, 3, 12, 12),))
    printed = run("compile", "-a", case.model, "-m", "SA8255", "-o", tmp_path, "--tune").stdout
    assert printed.count(" moved, ") == 2
    assert printed.count("(kept)") == 1


@pytest.fixture
def upscaler(save):
    model = nn.Sequential(nn.Conv2d(8, 12, 3, padding=1), nn.PixelShuffle(2))
    return save(model, *[(torch.randn(1, 8, 112, 112),) for _ in range(2)])


def test_a_large_output_is_tuned_by_default_where_the_chip_has_an_estimate(upscaler, tmp_path):
    command = ["compile", "-a", upscaler.quantize("16a8w"), "--emulate", 0, "-o", tmp_path]
    compiled = hexcast(*command, "-m", "SA8255")
    times = {trial["form"]: trial["estimate"]["microseconds"] for trial in compiled["tuning"]}
    assert list(times) == ["default", "outputs in long rows", "outputs in short rows"]
    assert compiled["estimate"]["microseconds"] == min(times.values()) < times["default"]
    assert hexcast(*command, "-m", "SM8750")["tuning"] == []


def test_stock_runtimes_get_the_same_answer_through_a_view_of_the_output(upscaler, stock, tmp_path):
    command = ["compile", "-a", upscaler.quantize("16a8w"), "--emulate", 0, "-m", "SA8255", "-o", tmp_path]
    bare = hexcast(*command, "--format", "bin")
    (graph,) = json.loads(Path(bare["bin"]).with_suffix(".json").read_text())["methods"]["forward"]["graphs"]
    assert [port["shape"] for port in graph["inputs"] + graph["outputs"]] == [[1, 8, 112, 112], [1, 3, 224, 224]]
    assert "`hexcast compile` wraps it" in failure("execute", "-a", bare["bin"], "-i", upscaler.list, "-o", tmp_path)

    without_views = upscaler.execute(
        hexcast("compile", "-a", bare["bin"], "-m", "SA8255", "-o", tmp_path / "bare")["pte"]
    )
    assert sqnr(without_views, stock.run(hexcast(*command)["pte"], upscaler.samples)) == math.inf
    in_onnx = run_in_onnx_runtime(hexcast(*command, "--format", "onnx")["onnx"], upscaler.samples)
    assert sqnr(without_views, in_onnx) == math.inf
