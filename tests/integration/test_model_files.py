"""Archives of earlier PyTorch releases, and files that are given in place of one."""

import csv
import html
import json
import random
import resource
import subprocess
import zipfile
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from decoders import Saved, random_model
from harness import CHIP, PROGRAM, ROOT, Case, failure, hexcast, run_in_pytorch, sqnr
from safetensors.torch import save_file
from torch import nn

ARCHIVES = Path(__file__).with_name("archives")
SHAPES = ROOT / "examples/shapes"
X = torch.ones(1, 4)


@pytest.mark.parametrize("name", sorted(path.stem for path in ARCHIVES.glob("*.pt2")))
def test_archives_of_earlier_releases_go_all_the_way(name, tmp_path, stock):
    model, arrays = ARCHIVES / f"{name}.pt2", np.load(ARCHIVES / f"{name}.npz")
    x, expected = torch.from_numpy(arrays["x"]), [[torch.from_numpy(arrays["y"])]]
    torch.save(x, tmp_path / "x.pt")
    words = ["-a", model, "-i", tmp_path / "x.pt", "-o", tmp_path]
    assert sqnr(expected, [[torch.load(hexcast("execute", *words)["outputs"][0])]]) > 100
    built = hexcast("build", *words, "-m", CHIP, "-c", "16a8w", "--emulate", 0)
    assert sqnr(expected, run_in_pytorch(built["quantized"], [(x,)])) > 35
    assert sqnr(expected, stock.run(Path(built["pte"]), [(x,)])) > 35


WRONG_FILES = {
    "state dict": lambda path: torch.save(nn.Linear(4, 2).state_dict(), path),
    "checkpoint": lambda path: torch.save({"epoch": 3, "model": nn.Linear(4, 2).state_dict()}, path),
    "old checkpoint": lambda path: torch.save(nn.Linear(4, 2).state_dict(), path, _use_new_zipfile_serialization=False),
    "pickled": lambda path: torch.save(nn.Linear(4, 2), path),
    "tensor": lambda path: torch.save(X, path),
    "TorchScript": lambda path: torch.jit.save(torch.jit.trace(nn.Linear(4, 2), X), path),
    "safetensors": lambda path: save_file({"x": X}, path),
    "Git LFS": lambda path: path.write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    ),
    "web page": lambda path: path.write_text("<!DOCTYPE html><title>404</title>"),
    "cut short": lambda path: path.write_bytes((SHAPES / "shapes.pt2").read_bytes()[:50_000]),
    "empty": lambda path: path.touch(),
}


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_a_wrong_file_is_called_what_it_is(kind, tmp_path):
    WRONG_FILES[kind](tmp_path / "model.pt2")
    for words in (["inspect"], ["build", "-i", SHAPES / "calibration.txt", "-m", CHIP]):
        message = failure(*words, "-a", "model.pt2", cwd=tmp_path)
        assert "model.pt2: " in message and kind in message and "; " in message


def test_training_mode_is_named(tmp_path):
    def words_for(layer):
        x = torch.randn(3, 4)
        case = Case.save(tmp_path, torch.export.export(nn.Sequential(nn.Linear(4, 4), layer), (x,)), [(x,)])
        return ["quantize", "-a", case.model, "-i", case.list, "-o", tmp_path]

    for layer in (nn.Dropout(), nn.BatchNorm1d(4), nn.InstanceNorm1d(3, track_running_stats=True)):
        message = failure(*words_for(layer))
        assert "training mode" in message and "model.eval()" in message
    # Without running statistics, both modes are the same.
    words = words_for(nn.BatchNorm1d(4, track_running_stats=False))
    assert not hexcast("execute", *words[1:])["warnings"]


def test_a_quantized_model_is_not_quantized_again(save):
    case = save(nn.Linear(4, 2), (X,))
    assert "already quantized" in failure("quantize", "-a", case.quantize("8a8w"), "-i", case.list, "-o", case.folder)


def test_json_that_nests_without_end_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt2", "w") as archive:
        archive.writestr("model/models/model.json", "[" * 1_000_000 + "]" * 1_000_000)
    assert "nests" in failure("inspect", tmp_path / "model.pt2")


def test_a_checkpoints_index_cannot_name_a_file_elsewhere(tmp_path):
    folder = Saved.of(tmp_path / "model", random_model()).folder
    outside = (folder / "model.safetensors").rename(tmp_path / "model.safetensors")
    for name in (str(outside), "../model.safetensors"):
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"any": name}}))
        assert "outside its folder" in failure("llm", "run", "-a", folder, "--on", "float", "--prompt", "a")


def test_a_modules_name_stays_text(save):
    name = '=<b x="1">&'
    case = save(nn.Sequential(OrderedDict([(name, nn.Linear(4, 2))])), (X,))
    built = hexcast(
        "build", "-a", case.model, "-i", case.list, "-m", CHIP, "-c", "8a8w", "--per_layer", "-o", case.folder
    )
    assert name in "".join(ElementTree.parse(built["svg"]).getroot().itertext())
    page = Path(built["report_html"]).read_text()
    assert "<b x" not in page and name in html.unescape(page)
    table = hexcast("execute", "-a", built["pte"], "--profile", "-o", case.folder)["profiles"]["forward"]["csv"]
    assert f"'{name}" in [row["modules"] for row in csv.DictReader(Path(table).read_text().splitlines())]


def test_one_changed_bit_in_a_compiled_binary_is_noticed(save):
    case = save(nn.Linear(4, 2), (X,))
    pte = case.compile()
    data = bytearray(pte.read_bytes())
    data[-2000] ^= 1
    pte.write_bytes(data)
    assert "damaged" in failure("execute", "-a", pte, "-i", case.list, "-o", case.folder)


def altered(data, seed):
    """Cut, or with a few bytes changed. Some changes hit only digits, which keeps JSON valid, or the file's start."""
    chance = random.Random(seed)
    if seed % 8 == 0:
        return data[: chance.randrange(len(data))]
    copy = bytearray(data)
    for _ in range(chance.choice([1, 2, 8])):
        at = chance.randrange(len(data) if seed % 2 else min(len(data), 20_000 if data.startswith(b"PK") else 3000))
        while seed % 4 == 2 and at < len(data) - 1 and data[at] not in b"0123456789":
            at += 1
        copy[at] = chance.choice(b"0123456789") if seed % 4 == 2 else chance.randrange(256)
    return copy


@pytest.mark.parametrize("kind", ["pt2", "pte"])
def test_altered_files_end_in_a_result_or_a_message(kind, tmp_path, request):
    files = ["-a", SHAPES / "shapes.pt2", "-i", SHAPES / "calibration.txt", "-o", tmp_path]
    built = hexcast("build", *files, "-m", CHIP, "-c", "8a8w", "--emulate", 0)
    sources = [Path(built["pte"])] if kind == "pte" else [SHAPES / "shapes.pt2", Path(built["quantized"])]
    originals = [source.read_bytes() for source in sources]
    sample = min((SHAPES / "evaluation").iterdir())

    def outcome(seed):
        file = tmp_path / f"{seed}.{kind}"
        file.write_bytes(altered(originals[seed // 8 % len(originals)], seed))
        command = [PROGRAM, "execute", "-a", file, "-i", sample, "-o", tmp_path / "out", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            resource.prlimit(process.pid, resource.RLIMIT_AS, (4 << 30, 4 << 30))
            try:
                output = process.communicate(timeout=request.config.getoption("altered_seconds"))[0]
            except subprocess.TimeoutExpired:
                process.kill()
                return f"{file} hangs"
        if process.returncode not in (0, 1) or ("error" in json.loads(output)) != (process.returncode == 1):
            return f"{file} ends with {process.returncode}"
        file.unlink()

    with ThreadPoolExecutor(2) as pool:
        assert not [fault for fault in pool.map(outcome, range(request.config.getoption("altered"))) if fault]
