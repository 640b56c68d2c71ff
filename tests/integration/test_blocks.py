"""Any model can be calibrated block by block."""

from pathlib import Path

import pytest
import torch
from harness import CHIP, Lambda, failure, hexcast, sqnr
from torch import nn


def masked_encoder():
    """The mask and the input reach past the cuts, and so does the second output."""

    def body(self, x, lengths):
        mask = torch.arange(x.shape[1]) >= lengths[:, None]
        early = self.layers[0](x, src_key_padding_mask=mask)
        hidden = early
        for layer in self.layers[1:]:
            hidden = layer(hidden, src_key_padding_mask=mask)
        return hidden + x, early

    layers = nn.ModuleList(nn.TransformerEncoderLayer(64, 4, 128, batch_first=True) for _ in range(4))
    return Lambda(body, layers=layers), [(torch.randn(1, 12, 64), torch.randint(4, 13, (1,))) for _ in range(24)]


def cnn():
    layers = [part for _ in range(4) for part in (nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())]
    return nn.Sequential(*layers, nn.Conv2d(16, 4, 1)), [(torch.randn(1, 16, 12, 12),) for _ in range(24)]


def log_of_powers():
    """The first layer and the logarithm stay in floats only if no cut lies between them."""
    head = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 8))
    model = Lambda(lambda m, x: m.head((m.front(x) ** 2 + 1e-6).log()), front=nn.Linear(32, 32), head=head)
    return model, [(torch.randn(4, 32),) for _ in range(24)]


def build(case, name, *flags):
    return hexcast("build", "-a", case.model, "-i", case.list, "-m", CHIP, "-o", case.folder / name, *flags)


@pytest.mark.parametrize(("make", "scheme"), [(masked_encoder, "16a4w"), (cnn, "8a8w"), (log_of_powers, "16a8w")])
@pytest.mark.slow
def test_blocks_are_as_accurate_as_the_whole(save, stock, make, scheme):
    model, samples = make()
    case = save(model, *samples)
    whole, in_blocks = (build(case, f"out{count}", "-c", scheme, "--blocks", count) for count in (1, 3))
    assert in_blocks["on_cpu"] == whole["on_cpu"]
    figures = [sqnr(case.expected(), stock.run(each["pte"], case.samples)) for each in (whole, in_blocks)]
    assert figures[1] > figures[0] - 1.5


@pytest.mark.slow
def test_auto_chooses_among_4_and_8_bits_and_its_recipe_gives_the_same_model(save):
    model, samples = masked_encoder()
    case = save(model, *samples)
    found = build(case, "auto", "--blocks", 4, "--target_sqnr", 35)
    assert set(found["search"]["layers"]) == {"16a4w_block", "16a8w"} and found["sqnr_db"]["float_vs_compiled"] > 35
    again = build(case, "again", "--recipe", found["recipe"], "--emulate", 0)
    assert Path(again["pte"]).read_bytes() == Path(found["pte"]).read_bytes()


def test_too_many_blocks_are_refused(save):
    case = save(nn.Linear(8, 8), *[(torch.randn(1, 8),) for _ in range(4)])
    assert "at most 1 part; lower --blocks" in failure(
        "quantize", "-a", case.model, "-i", case.list, "-o", case.folder, "--blocks", 5
    )
