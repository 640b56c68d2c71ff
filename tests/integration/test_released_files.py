"""What a released hexcast wrote still opens, and gives the same results."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import CHIP, hexcast, sqnr


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("released") / "0.1.0", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def agreement_with(kind, model):
    stored = torch.from_numpy(np.load("results.npz")[kind])
    hexcast("execute", "-a", model, "-i", "samples.npy", "-o", "outputs")
    found = torch.cat([torch.load(f"outputs/output_{number}_0.pt") for number in range(len(stored))])
    return sqnr([[stored]], [[found]])


@pytest.mark.parametrize(("kind", "least"), [("pt2", 55), ("pte", 100)])
def test_a_model_gives_its_results(kind, least):
    # Another processor may round a tie in the host engine the other way.
    assert agreement_with(kind, f"model_quantized.{kind}") > least
    assert hexcast("inspect", "-a", f"model_quantized.{kind}")["inputs"]


def test_a_quantized_model_compiles():
    pte = hexcast("compile", "-a", "model_quantized.pt2", "-m", CHIP, "-o", "out")["pte"]
    assert agreement_with("pte", pte) > 45


def test_a_recipe_builds_as_accurate_a_model():
    words = ["-a", "model.pt2", "-i", "samples.npy", "-m", CHIP, "--recipe", "model_recipe.toml", "-o", "out"]
    assert hexcast("build", *words)["sqnr_db"]["float_vs_compiled"] > 38


@pytest.mark.parametrize("place", ["host", "emulator"])
def test_a_bundle_gives_its_logits(place):
    words = ["--prompt", "the chip runs the model", "--raw", "--temperature", 0, "--ignore_eos", "--seq_len", 30]
    hexcast("llm", "run", "-a", "bundle", "--on", place, "--save_logits", "logits.pt", *words)
    assert sqnr([[torch.load(f"logits_{place}.pt")]], [[torch.load("logits.pt")]]) > 50


def test_a_bundle_is_measured_against_its_checkpoint():
    result = hexcast("llm", "eval", "-a", "bundle", "--float", "checkpoint", "--prompt", "the model", "-o", "out")
    assert result["sqnr_db"]["float_vs_compiled"] > 25
