"""Several methods in one .pte, shards, and quantized inputs and outputs."""

import sys
from pathlib import Path

import pytest
import torch
from harness import CHIP, PROGRAM, Case, failure, hexcast, sqnr
from torch import nn

sys.path.insert(0, str(Path(PROGRAM).parents[1] / "package"))

import hexcast as module  # noqa: E402

LENGTHS = {"short": 4, "long": 12}


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(3000, 128)
        self.norm = nn.LayerNorm(128)
        self.layers = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 128))
        # Unequal channels make calibration scale them, which must come out the same in each method.
        self.norm.weight.data = torch.randn(128).exp()

    def forward(self, ids):
        return self.layers(self.norm(self.table(ids))).mean(1)


def texts(length, count=32):
    return [(torch.randint(500, (1, length)),) for _ in range(count)]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    torch.manual_seed(0)
    model = Encoder()
    return {name: Case.export(tmp_path_factory.mktemp(name), model, texts(size)) for name, size in LENGTHS.items()}


def method_flags(cases):
    return [
        word for name, case in cases.items() for word in ("-a", f"{name}={case.model}", "-i", f"{name}={case.list}")
    ]


@pytest.fixture(scope="module")
def shared(cases, tmp_path_factory):
    return hexcast("build", *method_flags(cases), "-m", CHIP, "-o", tmp_path_factory.mktemp("shared"))


def test_methods_share_their_equal_weights(cases, shared, tmp_path):
    alone = hexcast("build", "-a", cases["long"].model, "-i", cases["long"].list, "-m", CHIP, "-o", tmp_path)
    assert Path(shared["pte"]).name == "model_quantized.pte" and shared["pte_bytes"] < 1.15 * alone["pte_bytes"]
    figures = [method["sqnr_db"]["float_vs_compiled"] for method in shared["methods"].values()]
    assert list(shared["methods"]) == list(LENGTHS) and shared["sqnr_db"]["float_vs_compiled"] == min(figures) > 30


def test_stock_executorch_runs_each_method(cases, tmp_path, stock):
    result = hexcast("build", *method_flags(cases), "-m", CHIP, "-o", tmp_path, "--no_weight_sharing", "-c", "16a8w")
    for name, case in cases.items():
        assert sqnr(case.expected(), stock.run(result["pte"], case.samples, name)) > 35


@pytest.mark.slow
def test_a_device_runs_the_file_that_holds_all_methods(cases, phone, tmp_path):
    words = ["build", *method_flags(cases), "-m", CHIP, "-c", "16a8w", "-o", tmp_path / "out", *phone.flags]
    assert hexcast(*words, "--no_weight_sharing")["check"]["ran_on"] == "device phone"
    # Behind this phone is the emulator, which runs each method by itself but cannot load shared weights.
    assert "holds all methods did not run" in hexcast(*words, status=3)["check"]["problems"][0]


def test_the_inputs_shape_or_a_name_chooses_the_method(cases, shared, tmp_path):
    short, long = cases.values()
    mixed = Case.save(tmp_path / "mixed", torch.export.load(long.model), [long.samples[0], short.samples[0]])
    assert sqnr([long.expected()[0], short.expected()[0]], mixed.execute(shared["pte"])) > 28
    compared = hexcast("compare", "-i", short.list, "--float", short.model, "--compiled", shared["pte"], "-o", tmp_path)
    assert compared["sqnr_db"]["float_vs_compiled"] > 30
    words = ["execute", "-a", shared["pte"], "-i", short.list, "-o", tmp_path / "outputs"]
    assert hexcast(*words, "--method", "short")["methods"] == ["short"]
    assert "choose one of short, long" in failure(*words, "--method", "medium")
    described = hexcast("inspect", shared["pte"], "--method", "long")
    assert described["inputs"][0]["shape"] == [1, 12] and described["methods"]["short"]["inputs"][0]["shape"] == [1, 4]

    loaded = module.load(shared["pte"])
    with pytest.warns(module.HexcastWarning, match="twin"):
        assert sqnr(long.expected()[:1], [[loaded(*long.samples[0])]]) > 28
    with pytest.raises(module.Error, match=r"no method .* takes the shapes \[1, 5\]"):
        loaded(*texts(5)[0])


def test_the_emulator_refuses_shared_weights_without_the_quantized_models(cases, shared, tmp_path):
    moved = tmp_path / "moved.pte"
    moved.write_bytes(Path(shared["pte"]).read_bytes())
    assert "--no_weight_sharing" in failure("execute", "-a", moved, "-i", cases["short"].list, "-o", tmp_path / "out")


@pytest.mark.slow
def test_a_dynamic_model_gets_the_shapes_of_each_methods_samples(cases, tmp_path):
    dynamic = Case.export(tmp_path, Encoder(), texts(6), dynamic_shapes=({1: torch.export.Dim("tokens")},))
    lists = [word for name, case in cases.items() for word in ("-i", f"{name}={case.list}")]
    words = ["build", "-a", dynamic.model, "-m", CHIP, "-c", "16a8w", "-o", tmp_path / "out"]
    methods = hexcast("inspect", hexcast(*words, *lists)["pte"])["methods"]
    assert {name: method["inputs"][0]["shape"][1] for name, method in methods.items()} == LENGTHS
    hexcast(*words, "-i", f"other={cases['long'].list}", "--shape", "other:ids=1x12")
    assert not [*(tmp_path / "out").glob("short*"), *(tmp_path / "out").glob("long*")]


def test_one_wrong_method_fails_the_build(cases, tmp_path):
    (tmp_path / "expected").mkdir()
    for number in range(32):
        torch.save(torch.randn(1, 128), tmp_path / f"expected/output_{number}_0.pt")
    flags = ["-m", CHIP, "-c", "16a8w", "--emulate", 0, "--expected", f"short={tmp_path / 'expected'}", "-o", tmp_path]
    result = hexcast("build", *method_flags(cases), *flags, status=3)
    assert result["methods"]["long"]["check"]["passed"] and "in the method short" in result["check"]["problems"][0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-i", "lng={list}"], "the method lng needs its --artifact"),
        (["-a", "short={model}"], "given twice for the method short"),
        (["-a", "{model}"], "has no effect without a method's name"),
        (["-a", "a-b={model}", "-i", "a-b={list}"], "cannot be called a-b"),
    ],
)
def test_mistakes_in_the_methods_are_named(cases, tmp_path, flags, words):
    flags = [flag.format(model=cases["long"].model, list=cases["long"].list) for flag in flags]
    assert words in failure("build", *method_flags(cases), *flags, "-m", CHIP, "-o", tmp_path, status=2)


@pytest.mark.slow
def test_python_takes_dicts_by_method(tmp_path):
    model, samples = Encoder(), {name: texts(size, 8) for name, size in LENGTHS.items()}
    options = {"soc": CHIP, "config": "16a8w", "no_weight_sharing": True, "output_folder": tmp_path}
    result = module.build(dict.fromkeys(LENGTHS, model), samples, **options)
    assert result.methods["short"]["check"]["reference"] == "your own module"
    (ids,) = samples["long"][0]
    assert sqnr([[model(ids).detach()]], [[module.load(result.pte, method="long")(ids)]]) > 35


def test_shards_compute_what_one_binary_does(cases, stock):
    case = cases["short"]
    whole = case.execute(case.compile("16a8w"))
    pte = case.compile("16a8w", "--num_sharding", 3)
    assert hexcast("inspect", pte)["operators"] == {"QnnBackend delegate": 3}
    assert sqnr(whole, stock.run(pte, case.samples)) > 60


@pytest.mark.slow
def test_shards_share_the_largest_spill_fill_buffer(save, stock, tmp_path):
    # The softmax's tensors are larger than this chip's VTCM.
    layers = [nn.Linear(8, 1024), nn.Softmax(1), nn.Linear(1024, 8), nn.Linear(8, 1024), nn.Softmax(1)]
    case = save(nn.Sequential(*layers, nn.Linear(1024, 8)), (torch.randn(1, 4096, 8),))
    words = ["compile", "-a", case.model, "-m", "SM8350", "--emulate", 0, "-o", tmp_path / "out"]
    first, second = stock.ask("compile_specs", hexcast(*words, "--num_sharding", 2)["pte"])
    assert first == second and first["use_multi_contexts"] and first["max_sf_buf_size"] > 1_000_000


def test_quantized_inputs_and_outputs_follow_the_encodings_that_the_file_tells(save, stock):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 3))
    case = save(model, *[(torch.randn(1, 3, 10, 10),) for _ in range(8)])
    pte = case.compile("8a8w", "--quantized_io")
    described = hexcast("inspect", pte)
    [(scale, zero)], [(output_scale, output_zero)] = (
        [[float(part.split()[-1]) for part in port["note"].split(",")] for port in described[side]]
        for side in ("inputs", "outputs")
    )
    integers = [((x / scale + zero).round().clamp(0, 255).to(torch.uint8),) for (x,) in case.samples]
    found = [[(y.float() - output_zero) * output_scale] for (y,) in stock.run(pte, integers)]
    assert sqnr(case.expected(), found) > 25 and sqnr(found, case.execute(pte)) > 50
    assert "no effect" in failure(
        "compile", "-a", case.model, "-m", CHIP, "--quantized_io", "-o", case.folder, status=2
    )
