"""The cache may save work, and must never change a file."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest
import torch
from harness import CHIP, Case, failure, hexcast, run, start
from PIL import Image
from torch import nn


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("HEXCAST_CACHE_MB")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/hexcast/v1"


def export(folder, model_seed=0, sample_seed=0):
    torch.manual_seed(model_seed)
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 8, 3), nn.Flatten(), nn.Linear(512, 10))
    with torch.no_grad():
        model[0].weight[:4] *= 30
    torch.manual_seed(sample_seed)
    return Case.export(folder, model, [(torch.randn(1, 3, 12, 12),) for _ in range(8)])


def words(case, folder, *flags):
    return ["build", "-a", case.model, "-i", case.list, "-o", case.model.parent / folder, "--emulate", 0, *flags]


def files_in(folder):
    return [(folder / f"model_quantized.{kind}").read_bytes() for kind in ("pt2", "pte")]


def build(case, *flags, chip=CHIP):
    hexcast(*words(case, "out", "-m", chip, *flags))
    return files_in(case.model.parent / "out")


def entries(cache):
    """A file that is written again gets another inode."""
    return {(path.name, path.stat().st_ino) for path in cache.iterdir()}


def test_a_second_build_computes_nothing_again(tmp_path, cache):
    case = export(tmp_path)
    first = build(case, "-c", "16a8w")
    before = entries(cache)
    # No compiler could start within this limit.
    assert build(case, "-c", "16a8w", "--timeout", 1e-9) == first
    assert entries(cache) == before
    assert "did not finish" in failure(*words(case, "out", "-m", CHIP, "-c", "16a8w", "--timeout", 1e-9, "--no_cache"))


def test_another_scheme_or_chip_does_not_calibrate_again(tmp_path, cache):
    case = export(tmp_path)
    counts = [0]
    for scheme, chip in [("16a8w", CHIP), ("8a8w", CHIP), ("8a8w", "SM8650")]:
        hexcast("quantize", "-a", case.model, "-i", case.list, "-o", tmp_path, "-c", scheme, "-m", chip)
        counts.append(len(entries(cache)))
    # The statistics, a model and its check; then only a model and its check; then nothing.
    assert counts == [0, 3, 5, 5]


def test_a_cached_check_is_that_of_the_same_samples(tmp_path, cache):
    case, other = export(tmp_path), export(tmp_path / "other", sample_seed=1)
    quantize = ["quantize", "-a", case.model, "-i", case.list, "-o", tmp_path / "out", "--eval_list", other.list]
    first = hexcast(*quantize)
    assert hexcast(*quantize) == first == hexcast(*quantize, "--no_cache")
    torch.save(100 * other.samples[0][0], other.folder / "input_0_0.pt")
    failed = hexcast(*quantize, status=3)
    assert hexcast(*quantize, status=3) == failed == hexcast(*quantize, "--no_cache", status=3)


@pytest.mark.slow
def test_whatever_changes_gives_the_files_of_a_build_without_cache(tmp_path, cache):
    case = export(tmp_path)
    (tmp_path / "recipe.toml").write_text('version = 1\n[[rule]]\nmodule = "2"\ncpu = true\n')
    for chip, *flags in [
        [CHIP, "-c", "8a8w"],
        [CHIP, "-c", "8a8w", "--per_tensor"],
        [CHIP, "-c", "8a8w", "--activation_observer", "HistogramObserver"],
        [CHIP, "-c", "8a8w", "--refine"],
        [CHIP, "-c", "8a8w", "--refine", "--act_symmetric"],
        [CHIP, "-c", "16a4w"],
        [CHIP, "-c", "8a8w", "--recipe", tmp_path / "recipe.toml"],
        [CHIP, "-c", "8a8w", "--vtcm_mb", 2],
        ["SM8450", "-c", "8a8w"],
        [CHIP, "--target_sqnr", 25],
    ]:
        assert build(case, *flags, chip=chip) == build(case, *flags, "--no_cache", chip=chip), flags
    for seeds in [(0, 1), (1, 1)]:
        case = export(tmp_path, *seeds)
        assert build(case, "-c", "8a8w") == build(case, "-c", "8a8w", "--no_cache"), seeds


def test_photos_count_by_their_bytes_and_their_preprocessing(tmp_path, cache):
    photos = tmp_path / "photos"
    photos.mkdir()
    case = SimpleNamespace(model=export(tmp_path).model, list=photos)
    files = []
    for colour, mean in [("red", 0), ("red", 0.5), ("grey", 0.5)]:
        Image.new("RGB", (12, 12), colour).save(photos / "photo.png")
        files.append(build(case, "-c", "8a8w", "--mean", mean)[0])
        assert files[-1] == build(case, "-c", "8a8w", "--mean", mean, "--no_cache")[0]
    assert len(set(files)) == 3


def test_damaged_entries_are_made_again(tmp_path, cache):
    case = export(tmp_path)
    first = build(case, "-c", "16a4w")
    for index, path in enumerate(cache.iterdir()):
        data = bytearray(path.read_bytes())
        data[-3] ^= 1
        path.write_bytes(data if index % 2 else data[: len(data) // 2])
    assert build(case, "-c", "16a4w") == first


def test_runs_at_once_share_a_cache(tmp_path, cache):
    case = export(tmp_path)
    commands = [words(case, f"out{i}", "-m", CHIP, "-c", "8a8w") for i in range(4)]
    runs = [start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for command in commands]
    assert [(b"cache" in each.communicate()[1], each.returncode) for each in runs] == [(False, 0)] * 4
    expected = build(case, "-c", "8a8w", "--no_cache")
    assert all(files_in(tmp_path / f"out{i}") == expected for i in range(4))


def test_no_cache_writes_nothing(tmp_path, cache):
    build(export(tmp_path), "-c", "8a8w", "--no_cache")
    assert not cache.exists()


def test_a_cache_that_cannot_be_written_costs_a_warning(tmp_path, cache):
    (tmp_path / "cache").write_text("a file")
    done = run(*words(export(tmp_path), "out", "-m", CHIP, "-c", "8a8w", "--json"))
    assert done.returncode == 0
    assert sum("cannot write to the cache" in warning for warning in json.loads(done.stdout)["warnings"]) == 1


def test_a_limit_that_is_no_number_is_refused(tmp_path):
    command = words(export(tmp_path), "out", "-m", CHIP)
    assert "HEXCAST_CACHE_MB" in failure(*command, status=2, env=os.environ | {"HEXCAST_CACHE_MB": "5GB"})
