"""Exit status 0 means that the written model was shown to be right."""

import json
import re
import zipfile

import numpy as np
import pytest
import torch
from harness import CHIP, Case, Lambda, failure, function, hexcast, run, run_in_pytorch, sqnr
from PIL import Image
from torch import nn, rand, randn


def mlp(inputs=16, outputs=10):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))


def one_by_one(batch):
    return [(row[None],) for row in batch]


def judged(command, case, *flags):
    """The exit status and the result of a command that writes its files."""
    done = run(command, "-a", case.model, "-i", case.list, "-m", CHIP, "-o", case.folder / "out", *flags, "--json")
    assert done.returncode in (0, 3), done.stderr
    result = json.loads(done.stdout)
    assert result["check"]["passed"] == (done.returncode == 0)
    return done.returncode, result


def problems_of(result):
    return " ".join(result["check"]["problems"])


def outputs_of(path, case):
    return torch.cat([outputs[0] for outputs in case.execute(path)])


def test_outliers_do_not_hide_the_other_samples(save):
    samples = randn(32, 16)
    samples[2:4, 5] = -9999
    case = save(mlp(), *one_by_one(samples))
    status, result = judged("build", case, "-c", "8a8w", "--emulate", 0)
    assert status == 3 and result["sqnr_db"]["float_vs_quantized"] > 30
    assert "if each sample counts alike" in problems_of(result)
    status, result = judged("build", case)
    assert status == 0 and sqnr(case.expected()[4:], case.execute(result["pte"])[4:]) > 30


@pytest.mark.parametrize("words", [["quantize"], ["build", "--emulate", 0]])
def test_calibration_samples_do_not_make_up_for_fresh_ones_below_the_floor(save, tmp_path, words):
    model = function(lambda x: 2 * x)
    case = save(model, *one_by_one(2 * rand(60, 256) - 1))
    clipped = Case.export(tmp_path / "fresh", model, one_by_one(1.8 * (2 * rand(4, 256) - 1)))
    status, result = judged(words[0], case, "-c", "8a8w", "--eval_list", clipped.list, *words[1:])
    assert 5 < sqnr(clipped.expected(), clipped.execute(result["quantized"])) < 15
    assert status == 3 and "on the 4 samples that it was measured on" in problems_of(result)
    hexcast("compile", "-a", result["quantized"], "-m", CHIP, "--emulate", 0, "-o", tmp_path, status=3)


@pytest.mark.parametrize("offset", [100, 100 * torch.arange(1, 11)])
def test_an_offset_is_no_signal(save, offset):
    model = mlp()
    model[2].bias.data += offset
    case = save(model, *one_by_one(randn(32, 16)))
    status, result = judged("quantize", case, "-c", "8a8w")
    assert status == 3 and "without the offset" in problems_of(result)
    status, result = judged("quantize", case, "-c", "auto")
    exact = torch.cat([outputs[0] for outputs in case.expected()])
    assert status == 0 and (outputs_of(result["quantized"], case) - exact).norm() < (exact - exact.mean(0)).norm() / 10


def test_scores_keep_their_ranking_under_an_offset_of_each_sample(save):
    model = Lambda(lambda m, x: m.net(x) + 300 * x[:, :1], net=mlp())
    case = save(model, *one_by_one(randn(32, 16)))
    status, result = judged("quantize", case, "-c", "8a8w")
    assert status == 3 and result["check"]["sqnr_db"] > 30 and "comparisons of scores" in problems_of(result)


def test_integers_are_judged_by_agreement(save):
    model = Lambda(lambda m, x: (m.net(x) + 100).argmax(-1) + 1000, net=mlp())
    case = save(model, *[(randn(8, 16),) for _ in range(16)])
    status, result = judged("quantize", case, "-c", "8a8w")
    found = outputs_of(result["quantized"], case)
    same = 100 * float((found == torch.cat([outputs[0] for outputs in case.expected()])).float().mean())
    [figures] = result["comparisons"]["float_vs_quantized"]["outputs"]
    assert status == 3 and figures["agreement_percent"] == pytest.approx(same) and same < 70
    assert judged("quantize", case, "-c", "auto")[0] == 0


def test_an_empty_mask_does_not_pass_for_a_sparse_one(save):
    model = Lambda(lambda m, x: (x + m.offset).abs() - m.offset > 2.3, offset=rand(2000) * 1000 + 10)
    case = save(model, *[(randn(1, 2000),) for _ in range(4)])
    status, result = judged("quantize", case, "-c", "8a8w")
    assert status == 3 and "other than the commonest" in problems_of(result)


def test_the_rows_of_a_top_k_are_a_set(save):
    def best_rows(rows):
        at = rows[..., 0].topk(8).indices
        return rows.gather(1, at[..., None].expand(-1, -1, 5)), at

    def draw():
        rows = rand(1, 50, 5)
        rows[0, torch.randperm(50)[:8], 0] = 3 + rand(8) / 100
        return (rows,)

    case = save(function(best_rows), *[draw() for _ in range(16)])
    status, result = judged("build", case, "-c", "8a8w")
    assert sqnr(case.expected(), case.execute(result["pte"])) < 15
    assert status == 0 and result["sqnr_db"]["float_vs_compiled"] > 35


def test_padding_that_ties_at_the_end_of_a_top_k_is_no_error(save):
    def detections(m, x):
        scores = m.scores(x)[..., 0]
        best = torch.where(scores > 0.8, scores, 0).topk(20)
        return m.boxes(x).gather(1, best.indices[..., None].expand(-1, -1, 4)), best.values

    model = Lambda(detections, scores=nn.Linear(16, 1), boxes=nn.Linear(16, 4))
    assert judged("build", save(model, *[(randn(1, 100, 16),) for _ in range(16)]), "-c", "fp16")[0] == 0


def with_row_of_padding(rows):
    return nn.functional.pad(rows, (0, 0, 0, 1), value=-1)


@pytest.mark.parametrize(
    ("ending", "outlier"), [(nn.Identity(), 1), (nn.ReLU(), 1), (nn.Identity(), 30), (with_row_of_padding, 1)]
)
def test_a_small_column_beside_a_large_one_is_kept(save, ending, outlier):
    sizes, means = torch.tensor([3000, 12, 0.02]), torch.tensor([20000, 45, 0.05])
    model = Lambda(lambda m, x: ending(m.net(x) * m.sizes + m.means), net=mlp(16, 3), sizes=sizes, means=means)
    samples = randn(32, 16)
    samples[2] *= outlier
    case = save(model, *one_by_one(samples))
    status, result = judged("quantize", case, "-c", "16a8w")
    assert status == 3 and "in column 2" in problems_of(result)
    status, result = judged("build", case)
    exact = torch.cat([outputs[0] for outputs in case.expected()])
    errors = (outputs_of(result["pte"], case) - exact).norm(dim=0)
    assert status == 0 and (errors < (exact - exact.mean(0)).norm(dim=0) / 10).all()


def test_columns_that_are_small_by_chance_raise_no_alarm(save):
    case = save(function(torch.exp), *one_by_one(-120 * rand(8, 32)))
    assert judged("quantize", case, "-c", "16a8w")[0] == 0


def test_columns_that_a_relu_nearly_always_switches_off_raise_no_alarm(save):
    model = nn.Sequential(mlp(16, 24), nn.ReLU())
    model[0][-1].bias.data = torch.linspace(-0.8, 0.5, 24)
    assert judged("quantize", save(model, *one_by_one(randn(32, 16))), "-c", "8a8w")[0] == 0


def test_a_small_column_among_many_is_judged(save):
    model = mlp(16, 40)
    model[-1].weight.data[0] *= 1e4
    status, result = judged("quantize", save(model, *one_by_one(randn(32, 16))), "-c", "8a8w")
    assert status == 3 and "in column" in problems_of(result)


def test_the_flat_end_of_a_cumulative_sum_raises_no_alarm(save):
    case = save(
        function(lambda x: (4 * x).softmax(-1).sort(descending=True)[0].cumsum(-1)), *one_by_one(randn(32, 100))
    )
    assert judged("quantize", case, "-c", "16a8w")[0] == 0


def test_a_large_negative_value_is_not_taken_for_a_mask(save):
    model = mlp(16, 4)
    model[-1].weight.data[0] *= 1e5
    assert judged("build", save(model, *one_by_one(randn(32, 16))))[0] == 0


def test_compile_fails_a_float_model_that_fp16_ruins(save):
    case = save(Lambda(lambda m, x: (m.net(x) + 2000).relu() - 2000, net=mlp(16, 4)), (randn(1, 16),))
    result = hexcast("compile", "-a", case.model, "-m", CHIP, "-o", case.folder, status=3)
    assert result["check"]["sqnr_db"] < 15


def test_a_head_behind_a_relu_has_room_above_its_rare_values(save):
    model = nn.Sequential(nn.Linear(16, 1), nn.ReLU())
    model[0].weight.data.fill_(0.25)
    model[0].bias.data.fill_(-0.5)
    case = save(model, *one_by_one(randn(32, 16)))
    highest = max(float(outputs[0]) for outputs in case.expected())
    rare_event = (torch.full((1, 16), (1.8 * highest + 0.5) / 4),)
    quantized = case.quantize("16a8w", "--refine")
    assert sqnr([[model(*rare_event).detach()]], run_in_pytorch(quantized, [rare_event])) > 30


def sqnr_on_a_peak(save, model, samples, peak):
    """The SQNR of what `auto` makes of the model, on an input that goes far beyond the samples."""
    case = save(model, *one_by_one(samples))
    status, result = judged("quantize", case, "-c", "auto")
    assert status == 0 and model(peak).max() > 2 * model(samples).max()
    return sqnr([[model(peak).detach()]], run_in_pytorch(result["quantized"], [(peak,)]))


def summing_layer(bias=0.0):
    """Its result has a standard deviation of 1 on normal inputs, and is 4 on ones, both before the bias."""
    layer = nn.Linear(16, 1)
    layer.weight.data.fill_(0.25)
    layer.bias.data.fill_(bias)
    return layer


def test_an_exp_head_has_room_for_a_rare_peak(save):
    model = Lambda(lambda m, x: 50 * m.layer(x).exp() + 10, layer=summing_layer())
    assert sqnr_on_a_peak(save, model, randn(32, 16), torch.full((1, 16), 1.1)) > 25


def test_a_relu_that_is_mostly_off_has_room_for_a_rare_peak(save):
    model = nn.Sequential(summing_layer(bias=-1.0), nn.ReLU())
    assert sqnr_on_a_peak(save, model, randn(32, 16), torch.full((1, 16), 1.5)) > 25


def test_a_flag_that_never_fires_meets_no_target(save):
    case = save(Lambda(lambda m, x: m.net(x) > 3, net=mlp(16, 1)), *one_by_one(randn(32, 16)))
    status, result = judged("quantize", case, "-c", "auto")
    assert status == 3 and "the same answer on all samples" in problems_of(result)


def test_a_single_score_has_room_beyond_the_values_that_were_seen(save):
    model = nn.Sequential(nn.Linear(16, 1), nn.Sigmoid())
    model[0].weight.data.fill_(0.25)
    model[0].bias.data.fill_(-3)
    case = save(model, *one_by_one(randn(32, 16)))
    status, result = judged("quantize", case, "-c", "auto")
    rare_event = (torch.full((1, 16), 0.9),)
    assert max(float(outputs[0]) for outputs in case.expected()) < 0.4 and status == 0
    assert sqnr([[model(*rare_event).detach()]], run_in_pytorch(result["quantized"], [rare_event])) > 25


@pytest.mark.parametrize(("decay", "status"), [(0.5, 0), (0.99, 3)])
def test_a_state_that_still_grows_has_no_range(save, decay, status):
    def body(m, x):
        m.state.copy_(decay * m.state + (1 - decay) * m.layer(x).relu())
        return m.state * 2

    case = save(Lambda(body, layer=nn.Linear(16, 8), state=torch.zeros(1, 8)), *one_by_one(randn(48, 16)))
    found, result = judged("quantize", case, "-c", "auto")
    assert found == status and ("still grows" in problems_of(result)) == (status == 3)


def test_a_nan_is_never_exact(save):
    model = mlp()
    model[0].weight.data[0, 0] = torch.nan
    status, result = judged("build", save(model, *one_by_one(randn(32, 16))))
    assert status == 3 and result["sqnr_db"]["float_vs_compiled"] == -999 and "NaN" in problems_of(result)
    assert "line " in problems_of(result)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (lambda: randn(3, 16), "there are 3"),
        (lambda: randn(1, 16).repeat(32, 1), "31 repeat another"),
        (lambda: randn(32, 1).repeat(1, 16), "32 are constant"),
        (lambda: randn(1, 16) + randn(32, 16) * 1e-6, "without the offset"),
    ],
)
def test_poor_samples_meet_no_target(save, samples, cause):
    status, result = judged("quantize", save(mlp(), *one_by_one(samples())), "-c", "auto")
    assert status == 3 and not result["search"]["met"] and cause in problems_of(result)


def test_the_samples_of_calibration_are_not_fresh(save):
    case = save(mlp(), *one_by_one(randn(32, 16)))
    status, result = judged("quantize", case, "-c", "auto", "--eval_list", case.list)
    assert status == 3 and "calibration has not seen" in problems_of(result)


def test_the_bound_holds_on_fresh_samples(save):
    case = save(mlp(), *one_by_one(randn(32, 16)))
    status, result = judged("quantize", case, "-c", "auto")
    torch.save(randn(1000, 16), case.folder / "fresh.pt")
    words = ["--float", case.model, "--quantized", result["quantized"], "-o", case.folder]
    fresh = hexcast("compare", "-i", case.folder / "fresh.pt", *words)["sqnr_db"]["float_vs_quantized"]
    assert status == 0 and 30 <= result["check"]["bound_db"] < fresh


def test_padding_is_named(save):
    texts = torch.randint(1, 50, (16, 32)) * (torch.arange(32) < torch.randint(4, 10, (16, 1)))
    status, result = judged("quantize", save(nn.Embedding(50, 8), *one_by_one(texts)), "-c", "auto")
    assert status == 0 and "padding" in result["warnings"][0] and "padding" in result["check"]["not_checked"][0]


@pytest.mark.parametrize("spoil", [lambda labels: (labels + 1) % 10, lambda labels: labels.roll(1)])
def test_labels_that_are_no_better_than_chance_are_refused(save, spoil):
    model, samples = mlp(), randn(120, 16)
    case = save(model, *one_by_one(samples))
    labels = case.folder / "labels.txt"
    labels.write_text("".join(f"{label}\n" for label in spoil(model(samples).argmax(1)).tolist()))
    words = ["-a", case.model, "-i", case.list, "--labels", labels, "--target_top1_drop", 1, "-o", case.folder / "out"]
    assert "no better than chance" in failure("quantize", *words)


def test_expected_outputs_are_the_reference(save):
    case = save(mlp(), *one_by_one(randn(32, 16)))
    expected = case.folder / "expected"
    expected.mkdir()

    def write(outputs):
        for number, [output] in enumerate(outputs):
            np.save(expected / f"output_{number}_0.npy", output[0])

    write(case.expected())
    status, result = judged("build", case, "--expected", expected)
    assert status == 0 and str(expected) in result["check"]["reference"]
    compare = ["compare", "-i", case.list, "--expected", expected, "--compiled", result["pte"], "-o", case.folder]
    assert hexcast(*compare)["sqnr_db"]["float_vs_compiled"] > 30

    write(case.expected()[::-1])
    assert run(*compare).returncode == 3
    status, result = judged("build", case, "--expected", expected, "-c", "16a8w")
    assert status == 3 and "of other samples" in result["check"]["problems"][0]
    (expected / "output_31_0.npy").unlink()
    assert "lacks output_31_0" in failure(*compare)


def test_expected_outputs_must_cover_each_output(save):
    case = save(function(lambda x: (x.sin(), x.cos())), *one_by_one(randn(8, 16)))
    (case.folder / "expected").mkdir()
    for number, (first, _) in enumerate(case.expected()):
        np.save(case.folder / f"expected/output_{number}_0.npy", first)
    common = ["-i", case.list, "--expected", case.folder / "expected", "-o", case.folder / "out"]
    assert "but the model has 2" in failure("build", "-a", case.model, "-m", CHIP, *common)
    assert "but the model has 2" in failure("compare", "--float", case.model, *common)


def test_a_ruined_model_fails_quantize_and_then_compile(save):
    sizes = torch.tensor([5000.0, 40, 1, 1, 0.01, 5, 1, 1])
    model = mlp(8)
    model[0].weight.data /= sizes
    case = save(model, *one_by_one(randn(16, 8) * sizes))
    status, result = judged("quantize", case)
    assert status == 3 and result["check"]["sqnr_db"] < 15
    assert sqnr(case.execute(result["quantized"]), run_in_pytorch(result["quantized"], case.samples)) > 30
    done = run("compile", "-a", result["quantized"], "-o", case.folder / "out")
    assert done.returncode == 3 and "below the floor" in done.stdout


def test_compile_says_what_it_has_checked(save):
    case = save(mlp(), (randn(4, 16),), (randn(4, 16),))
    words = ["compile", "-m", CHIP, "-o", case.folder / "out", "-a"]
    assert "the example" in hexcast(*words, case.model)["check"]["not_checked"][0]
    quantized = case.quantize("16a8w")
    check = hexcast(*words, quantized)["check"]
    assert check["sqnr_db"] > 50 and "derived from the model" in check["not_checked"][0]
    result = hexcast(*words, quantized, "--emulate", 0)
    assert result["verdict"].startswith("NOT CHECKED") and result["check"]["sqnr_db"] is None


def overflowing_case(folder):
    """fp16 ends at 65504, and only one sample takes the hidden layer that far."""
    model = Lambda(
        lambda m, x: m.last(m.large(m.first(x)).abs().log1p()),
        first=nn.Linear(8, 8),
        large=nn.Linear(8, 8),
        last=nn.Linear(8, 4),
    )
    model.large.weight.data *= 1000
    samples = randn(24, 8)
    samples[17] *= 5000
    return Case.export(folder, model, one_by_one(samples)), model


def test_the_extreme_sample_is_emulated_and_its_fault_repaired(tmp_path, stock):
    case, model = overflowing_case(tmp_path)
    status, result = judged("build", case, "-c", "fp16", "--emulate", 1)
    assert status == 0 and sqnr(case.expected()[17:18], stock.run(result["pte"], case.samples[17:18])) > 40
    faults = result["check"]["npu_faults"]
    assert faults[0]["module"] == "large" and faults[0]["repair"] == "cpu"
    assert not {"first", "last"} & {fault["module"] for fault in faults}

    with zipfile.ZipFile(f"{faults[0]['case']}/case.pt2") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert model.large.weight.data[0].numpy().tobytes() not in content and b"large" not in content
    assert faults[0]["case_reproduces"]
    torch.export.load(f"{faults[0]['case']}/case.pt2")

    repaired = (tmp_path / "out/model.pte").read_bytes()
    assert judged("build", case, "--recipe", result["recipe"], "--emulate", 0)[0] == 0
    assert (tmp_path / "out/model.pte").read_bytes() == repaired


def test_a_fault_without_a_repair_fails_and_is_named(tmp_path):
    case, _ = overflowing_case(tmp_path)
    status, result = judged("build", case, "-c", "fp16", "--no_fallback")
    assert status == 3 and "module large" in result["check"]["problems"][0]
    assert "line 18" in result["check"]["worst_samples"][0]["sample"]


def test_an_overflow_fails_without_the_emulator_too(tmp_path):
    case, _ = overflowing_case(tmp_path)
    status, result = judged("build", case, "-c", "fp16", "--emulate", 0)
    assert status == 3 and re.search("module large.*overflow", result["check"]["problems"][-1])


def test_an_overflow_that_saturates_anyway_passes_without_the_emulator(tmp_path, stock):
    model = Lambda(lambda m, x: m.large(x).tanh(), large=nn.Linear(8, 8))
    model.large.weight.data *= 3000
    case = Case.export(tmp_path, model, one_by_one(randn(16, 8) * 50))
    status, result = judged("build", case, "-c", "fp16", "--emulate", 0)
    assert status == 0 and sqnr(case.expected(), stock.run(result["pte"], case.samples)) > 40


def test_a_model_remembers_its_chip_and_its_preprocessing(tmp_path):
    case = Case.export(tmp_path, nn.Conv2d(3, 4, 3), [(randn(1, 3, 8, 8),)])
    photos = tmp_path / "photos"
    photos.mkdir()
    for number in range(4):
        Image.fromarray((rand(12, 12, 3) * 255).byte().numpy()).save(photos / f"{number}.png")
    steps = ["--crop", 8, "--mean", 0.4, "--std", 0.2]
    quantized = hexcast("quantize", "-a", case.model, "-i", photos, "-m", "SM8650", "-o", tmp_path, *steps)["quantized"]
    compiled = hexcast("compile", "-a", quantized, "--input_uint8", "-o", tmp_path)
    assert compiled["chip"].startswith("SM8650")
    result = hexcast("compare", "-i", photos, "--float", case.model, "--compiled", compiled["pte"], "-o", tmp_path)
    assert result["sqnr_db"]["float_vs_compiled"] > 30 and result["warnings"] == []
    for model, flags, folder in [(case.model, steps, "told"), (quantized, [], "remembered")]:
        hexcast("execute", "-a", model, "-i", photos, "-o", tmp_path / folder, *flags)
    assert sqnr(*[[[torch.load(tmp_path / f"{each}/output_0_0.pt")]] for each in ("told", "remembered")]) > 30


@pytest.mark.parametrize(
    "flags", [["-c", "fp16", "--per_tensor"], ["--mean", "0.5"], ["--runner", "run"], ["-s", "phone", "--emulate", 2]]
)
def test_a_flag_without_effect_is_refused(save, flags):
    case = save(mlp(), (randn(1, 16),))
    words = ["build", "-a", case.model, "-i", case.list, "-m", CHIP, "-o", case.folder / "out"]
    assert "has no effect" in failure(*words, *flags, status=2)


def test_execute_refuses_a_pte_for_another_chip(save):
    case = save(mlp(), (randn(1, 16),))
    words = ["execute", "-a", case.compile(), "-i", case.list, "-o", case.folder / "out", "-m"]
    assert hexcast(*words, CHIP)["ran_on"] == "emulator"
    assert f"was compiled for {CHIP}" in failure(*words, "SM8650")


def test_a_second_build_leaves_nothing_of_the_first(save):
    case = save(mlp(), *one_by_one(randn(32, 16)))
    judged("build", case, "--emulate", 0)
    judged("quantize", case, "-c", "16a8w")
    assert [file.name for file in (case.folder / "out").glob("[!.]*")] == ["model_quantized.pt2"]
    judged("build", case, "-c", "fp16", "--emulate", 0)
    names = {file.name for file in (case.folder / "out").glob("[!.]*")}
    assert names == {"model.pte", "model.svg", "report.html", "report.json"}
