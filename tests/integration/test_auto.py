"""`-c auto`, and the methods that it turns on."""

import json

import pytest
import torch
from harness import CHIP, Case, Lambda, failure, function, hexcast, run, run_in_pytorch, sqnr
from models import chain, rows
from torch import nn, randn


def quantize(case, *flags):
    return hexcast("quantize", "-a", case.model, "-i", case.list, "-o", case.folder / "out", *flags)


def build(case, *flags, status=0):
    words = ["-a", case.model, "-i", case.list, "-m", CHIP, "-o", case.folder / "out"]
    return hexcast("build", *words, *flags, status=status)


def unseen_sqnr(case, path, samples):
    return sqnr(run_in_pytorch(case.model, samples), run_in_pytorch(path, samples))


@pytest.mark.slow
def test_a_higher_target_costs_more_and_is_met_on_unseen_samples(save, stock):
    case, unseen = save(chain(), *rows()), rows(4)
    schemes = []
    for target in (20, 42, 60):
        result = build(case, "--target_sqnr", target)
        assert result["calibration_samples"] == 6 and not result["measured_on_calibration"]
        assert result["sqnr_db"]["float_vs_compiled"] >= target
        assert sqnr(run_in_pytorch(case.model, unseen), stock.run(result["pte"], unseen)) > target - 2
        schemes.append(set(result["search"]["layers"]))
    assert schemes[0] == {"8a8w"} and "16a8w" in schemes[1] and "16a16w" in schemes[2]


def test_only_the_layers_to_blame_are_raised(save):
    module = Lambda(
        lambda m, x: m.tail(x) + ((x + m.offset).abs() - m.offset), tail=chain(), offset=torch.rand(32) * 200 + 5
    )
    search = quantize(save(module, *rows()), "--target_sqnr", 28)["search"]
    assert search["layers"]["8a8w"] > search["layers"]["16a8w"] > 0
    assert search["conversions"] in (1, 2)


def test_the_found_recipe_gives_the_same_model_again(save):
    case = save(chain(), *rows())
    found = quantize(case, "--target_sqnr", 60)
    first = (case.folder / "out" / "model_quantized.pt2").read_bytes()
    assert len(found["search"]["layers"]) > 1
    assert quantize(case, "--recipe", found["search"]["recipe"])["search"] is None
    assert (case.folder / "out" / "model_quantized.pt2").read_bytes() == first


@pytest.mark.parametrize("command", ["quantize", "build"])
def test_a_target_out_of_reach_writes_the_best_model_and_names_the_layers(save, command):
    case = save(chain(), *rows())
    done = run(
        command, "-a", case.model, "-i", case.list, "-m", CHIP, "-o", case.folder, "--target_sqnr", 140, "--json"
    )
    assert done.returncode == 3
    result = json.loads(done.stdout)
    assert not result["search"]["met"]
    assert {layer["module"] for layer in result["search"]["obstacles"]} & {"0", "2", "4", "6"}
    assert unseen_sqnr(case, result["quantized"], rows(2)) > 60


@pytest.mark.parametrize("chip", ["SM8450", "QCM6490"])
def test_the_search_uses_only_what_the_chip_has(save, chip):
    case = save(chain(), *rows())
    done = run(
        "quantize", "-a", case.model, "-i", case.list, "-m", chip, "-o", case.folder, "--target_sqnr", 58, "--json"
    )
    result = json.loads(done.stdout)
    assert "16a16w" not in result["search"]["layers"]
    assert ("fp16" in result["search"]["layers"]) == (chip == "SM8450")
    assert hexcast("compile", "-a", result["quantized"], "-m", chip, "-o", case.folder)["on_cpu"] == []


def test_the_search_can_aim_at_top1(save):
    module = Lambda(
        lambda m, x: (m.layer(x)[:, :10] + m.offset).abs() - m.offset,
        layer=nn.Linear(32, 12),
        offset=torch.rand(10) * 50 + 5,
    )
    case = save(module, *[(randn(1, 32),) for _ in range(80)])
    labels = case.folder / "labels.txt"
    labels.write_text("".join(f"{int(scores.argmax())}\n" for [scores] in case.expected()))
    lenient = quantize(case, "--target_top1_drop", 100, "--labels", labels)
    assert set(lenient["search"]["layers"]) == {"8a8w"}
    result = build(case, "--target_top1_drop", 0, "--labels", labels)
    assert "16a8w" in result["search"]["layers"]
    # No error in 20 samples leaves room for one in seven.
    assert result["check"]["drop_bound"] == pytest.approx(13.9, abs=0.1)
    assert result["top1"]["float"] == result["top1"]["quantized"] == {"percent": 100, "samples": 20}


def test_a_target_needs_auto_and_top1_needs_labels(save):
    case = save(chain(), *rows(1))
    words = ["quantize", "-a", case.model, "-i", case.list]
    assert "needs --config auto" in failure(*words, "-c", "8a8w", "--target_sqnr", 30, status=2)
    assert "needs --labels" in failure(*words, "--target_top1_drop", 1, status=2)


@pytest.mark.parametrize(("scheme", "gain"), [("16a8w", 4), ("16a4w", 6), ("16a4w_block", 5), ("16a2w", 6)])
@pytest.mark.slow
def test_refining_lowers_the_error_on_unseen_samples(save, stock, scheme, gain):
    mixing = randn(8, 64)
    samples = [(randn(64, 8) @ mixing + 0.1 * randn(64, 64) + 1,) for _ in range(10)]
    case, unseen = save(nn.Linear(64, 48), *samples[:8]), samples[8:]
    plain = unseen_sqnr(case, case.quantize(scheme, "--no_refine", status=None), unseen)
    refined = case.quantize(scheme, "--refine", status=None)
    assert unseen_sqnr(case, refined, unseen) > plain + gain
    pte = hexcast("compile", "-a", refined, "-m", CHIP, "-o", case.folder, status=None)["pte"]
    assert sqnr(run_in_pytorch(refined, unseen), stock.run(pte, unseen)) > 38


@pytest.mark.parametrize(
    ("inputs", "outputs", "count"), [(64, 48, 64), (128, 48, 8), (96, 100, 5), (48, 64, 5), (64, 2100, 1)]
)
def test_the_npu_computes_blockwise_weights_at_any_size(save, inputs, outputs, count):
    case = save(nn.Linear(inputs, outputs), (randn(count, inputs),))
    pte = case.compile("16a4w_block")
    assert sqnr(case.execute(pte.with_suffix(".pt2")), case.execute(pte)) > 45


def test_4_bit_weights_leave_8_bits_to_the_small_layer_that_matters(save):
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.faint, self.loud, self.large = nn.Linear(32, 8), nn.Linear(32, 8), nn.Linear(32, 96)
            for layer in (self.faint, self.large):
                layer.weight.data *= 0.02

        def forward(self, x):
            return torch.cat([self.faint(x), self.loud(x), self.large(x)], 1)

    def wide_layers(file):
        nodes = torch.export.load(file).graph.nodes
        return [node.name for node in nodes if "dequantize_per_channel" in str(node.target) and node.args[5] == 127]

    case = save(Branches(), *[(randn(64, 32),) for _ in range(4)])
    mixed = case.quantize("16a4w")
    (wide,) = wide_layers(mixed)
    assert "loud" in wide
    assert quantize(case, "-c", "16a4w")["layers_by_bits"] == {"4": 2, "8": 1}
    mixed_db = sqnr(case.expected(), case.execute(mixed))

    def with_rule(module, scheme):
        recipe = case.folder / "rule.toml"
        recipe.write_text(f'version = 1\n[[rule]]\nmodule = "{module}"\nscheme = "{scheme}"\n')
        return case.quantize("16a4w", "--recipe", recipe)

    assert len(wide_layers(with_rule("faint", "16a8w"))) == 2
    narrow = with_rule("*", "16a4w")
    assert wide_layers(narrow) == []
    assert mixed_db > sqnr(case.expected(), case.execute(narrow)) + 10


def test_refining_evens_out_channels(save):
    first, second = nn.Conv2d(8, 16, 1), nn.Conv2d(16, 16, 3, groups=16)
    sizes = torch.logspace(0, 2, 16)
    first.weight.data *= sizes.view(-1, 1, 1, 1)
    first.bias.data *= sizes
    second.weight.data /= sizes.view(-1, 1, 1, 1)
    case = save(nn.Sequential(first, nn.ReLU(), second), *[(randn(1, 8, 24, 24),) for _ in range(8)])
    plain = sqnr(case.expected(), case.execute(case.quantize("8a8w")))
    assert sqnr(case.expected(), case.execute(case.quantize("8a8w", "--refine"))) > plain + 8


def test_refining_evens_out_the_channels_of_a_residual_stream(save):
    def network(m, x):
        x = nn.functional.max_pool2d(m.stem(x).relu(), 2)
        return m.head((x + m.up(m.down(x).relu())).relu())

    sizes = torch.logspace(0, 1.5, 16)
    layers = {name: nn.Conv2d(16, 16, 1) for name in ("stem", "down", "up", "head")}
    for producer, reader in (("stem", "down"), ("up", "head")):
        layers[producer].weight.data *= sizes.view(-1, 1, 1, 1)
        layers[producer].bias.data *= sizes
        layers[reader].weight.data /= sizes.view(1, -1, 1, 1)
    case = save(Lambda(network, **layers), *[(randn(1, 16, 24, 24),) for _ in range(8)])
    plain = sqnr(case.expected(), case.execute(case.quantize("8a8w")))
    refined = case.quantize("8a8w", "--refine")
    assert sqnr(case.expected(), run_in_pytorch(refined, case.samples)) > plain + 8

    # The report compares each scaled tensor with a float one that is scaled alike.
    words = ["-i", case.list, "--float", case.model, "--quantized", refined, "-o", case.folder]
    layers = hexcast("compare", *words, "--per_layer")["layers"]
    assert len(layers) > 4 and min(layer["sqnr_db"]["accumulated"] for layer in layers) > 25


def images_of_loudness(*factors):
    return [(factor * torch.rand(1, 8, 32, 32),) for factor in factors]


@pytest.mark.parametrize("target", [30, 42])
def test_a_fresh_image_may_be_louder_than_all_samples(save, target):
    factors = 1 + torch.log(32 / torch.arange(1, 33))
    samples = images_of_loudness(*factors.flip(0).roll(1))
    case = save(nn.Sequential(nn.Conv2d(8, 8, 1), nn.ReLU(), nn.Conv2d(8, 8, 1)), *samples)
    quantized = quantize(case, "--target_sqnr", target)["quantized"]
    assert unseen_sqnr(case, quantized, images_of_loudness(1.7 * factors.max())) > target - 3


def test_tuned_ranges_do_not_give_up_a_loud_sample(save):
    case = save(nn.Conv2d(8, 8, 1, bias=False), *images_of_loudness(1, 1, 60, *[1] * 45))
    # The loud sample holds nearly all of the signal.
    assert sqnr(case.expected(), case.execute(case.quantize("8a8w", "--refine", status=None))) > 15


@pytest.mark.slow
def test_fewer_bits_give_a_smaller_file(tmp_path, stock):
    case = Case.export(tmp_path, nn.Linear(512, 512), rows(1, 512))
    files = {scheme: case.compile(scheme) for scheme in ("fp16", "fp16a8w", "16a8w", "16a4w_block")}
    sizes = {scheme: pte.stat().st_size for scheme, pte in files.items()}
    assert sizes["16a4w_block"] < 0.8 * sizes["16a8w"] < 0.64 * sizes["fp16"]
    assert sqnr(case.expected(), stock.run(files["fp16a8w"], case.samples)) > 44


def detector(x):
    return torch.cat([x[:, :4].sigmoid() * 640, x[:, 4:].sigmoid()], 1)


@pytest.mark.slow
def test_a_detectors_scores_survive_beside_its_boxes(save, stock):
    case = save(function(detector), *[(randn(1, 6, 100),) for _ in range(4)])
    pte = case.compile("8a8w")
    assert stock.cpu_kernels(pte) == []
    scores = [[[output[:, 4:]] for [output] in each] for each in (case.expected(), stock.run(pte, case.samples))]
    assert sqnr(*scores) > 35


def test_each_part_of_a_joined_output_is_judged_by_itself(save):
    case = save(function(detector), *[(randn(1, 6, 100),) for _ in range(4)])
    recipe = case.folder / "shared.toml"
    recipe.write_text('version = 1\n[[rule]]\nop = "cat"\ncat = "share"\n')
    result = build(case, "--recipe", recipe, status=3)
    assert sqnr(case.expected(), case.execute(result["quantized"])) > 35
    assert result["sqnr_db"]["float_vs_quantized"] < 3 and result["sqnr_db"]["float_vs_compiled"] < 3
