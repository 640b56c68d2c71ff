import pytest
import torch
from harness import hexcast, run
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
