"""What `execute` does to a folder that holds its inputs, or the files of an earlier run."""

import pytest
import torch
from harness import failure, function, hexcast


@pytest.fixture
def case(save):
    return save(function(lambda x: x + 1), (torch.zeros(1, 4),))


def execute(case, samples, folder, *flags):
    torch.save(samples, case.folder / "batch.pt")
    return hexcast("execute", "-a", case.model, "-i", case.folder / "batch.pt", "-o", folder, *flags)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_outputs_that_are_inputs_stay(case):
    out = case.folder / "output_data"
    execute(case, torch.randn(3, 4), out)
    before = contents(out)
    (case.folder / "linked.pt").symlink_to(out / "output_2_0.pt")
    case.list.write_text("linked.pt")
    for samples in (out, case.list):
        message = failure("execute", "-a", case.model, "-i", samples, cwd=case.folder)
        assert "is an input" in message and "give --output_folder another folder" in message
        assert contents(out) == before


def test_a_shorter_run_leaves_no_older_output(case):
    out = case.folder / "out"
    execute(case, torch.randn(24, 4), out)
    (out / "notes.txt").write_text("mine")
    assert not execute(case, torch.randn(2, 4), out)["warnings"]
    assert set(contents(out)) == {"output_0_0.pt", "output_1_0.pt", "notes.txt", ".hexcast.json"}


def test_a_run_that_fails_midway_changes_nothing(save):
    case = save(torch.nn.Embedding(4, 2), (torch.tensor([[1]]),))
    out = case.folder / "out"
    execute(case, torch.tensor([[1], [2]]), out)
    before = contents(out)
    torch.save(torch.tensor([[3], [9]]), case.folder / "batch.pt")
    for folder in (out, case.folder / "new"):
        assert "sample 1" in failure("execute", "-a", case.model, "-i", case.folder / "batch.pt", "-o", folder)
    assert contents(out) == before and not (case.folder / "new").exists()


def test_an_older_profile_goes(case):
    out, words = case.folder / "out", ["execute", "-a", case.compile(), "-i", case.list]
    hexcast(*words, "-o", out, "--profile")
    assert "profile.csv" in contents(out)
    hexcast(*words, "-o", out)
    assert set(contents(out)) == {"output_0_0.pt", ".hexcast.json"}
