"""ONNX models on the host engine, against ONNX's own tests, ONNX Runtime and PyTorch."""

import numpy as np
import onnx
import pytest
import torch
from harness import CHIP, Lambda, failure, hexcast, run_in_pytorch, sqnr
from onnx import helper
from onnx_models import FUSED, OnnxCase, model_of, node_tests, normal, package, run_in_onnx_runtime, with_constants
from torch import nn

node = helper.make_node


def run_on_host(model, inputs):
    outputs = package.load(model)(*inputs)
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def agrees(wanted, found):
    tolerance = {np.float16: 1e-2, np.float32: 1e-3, np.float64: 1e-3}.get(wanted.dtype.type, 0)
    scale = min(np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1), 100)
    is_alike = (wanted.shape, wanted.dtype) == (found.shape, found.dtype)
    return is_alike and np.allclose(found, wanted, rtol=tolerance, atol=tolerance / 10 * scale, equal_nan=True)


def test_onnxs_own_tests_pass_or_are_refused():
    right, wrong = [], []
    for test in node_tests():
        try:
            outputs = run_on_host(*with_constants(test))
        except package.Error:
            continue
        is_right = all(map(agrees, map(np.asarray, test.data_sets[0][1]), outputs))
        (right if is_right else wrong).append(test.name)
    assert not wrong
    assert len(right) >= 1000


def test_corners_at_a_fractional_size_are_aligned_only_for_pytorchs_files():
    x, scales = normal(1, 2, 7, 9), np.float32([1, 1, 0.5, 1.5])
    resize = node("Resize", ["x", "", "scales"], ["y"], mode="linear", coordinate_transformation_mode="align_corners")
    model = model_of([resize], {"x": x}, ["y"], {"scales": scales})
    with pytest.raises(package.Error, match="releases disagree"):
        run_on_host(model, [x])
    model.producer_name = "pytorch"
    wanted = nn.functional.interpolate(torch.tensor(x), scale_factor=(0.5, 1.5), mode="bilinear", align_corners=True)
    assert np.allclose(run_on_host(model, [x])[0], wanted, atol=1e-5)


@pytest.mark.parametrize("name", FUSED)
def test_a_node_agrees_with_onnx_runtime(name):
    model, inputs = FUSED[name]()
    found = [torch.from_numpy(each) for each in run_on_host(model, inputs)]
    assert sqnr(run_in_onnx_runtime(model, [inputs]), [found]) > 100


def attention_block():
    def body(self, x, mask):
        queries, keys, values = self.qkv(self.norm(x)).view(*x.shape[:2], 3, 4, -1).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None].bool())
        return x + self.out(nn.functional.gelu(mixed.transpose(1, 2).flatten(2)))

    return Lambda(body, norm=nn.LayerNorm(32), qkv=nn.Linear(32, 96), out=nn.Linear(32, 32)).eval()


@pytest.mark.parametrize("options", [{"dynamo": True}, {"dynamo": False}, {"dynamo": False, "opset_version": 14}])
def test_exported_attention_becomes_the_graph_of_its_pt2(tmp_path, save, options):
    samples = [(torch.randn(1, 8, 32), (torch.arange(8)[None] < length).long()) for length in (8, 5, 0)]
    module = attention_block()
    original = save(module, *samples)
    torch.onnx.export(module, samples[0], tmp_path / "m.onnx", **options)
    assert sqnr(run_in_onnx_runtime(tmp_path / "m.onnx", samples), original.execute(tmp_path / "m.onnx")) > 100
    words = ["-m", "SA8255", "--emulate", 0, "-o", tmp_path / "out"]
    results = [hexcast("compile", "-a", model, *words) for model in (original.model, tmp_path / "m.onnx")]
    assert results[1]["nodes"] <= results[0]["nodes"]
    assert results[1]["estimate"]["microseconds"] <= 1.05 * results[0]["estimate"]["microseconds"]


def test_functions_branches_and_loops_are_written_out(tmp_path):
    leaky = node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope"))
    function = helper.make_function("own", "Leaky", ["a"], ["b"], [leaky], [helper.make_opsetid("", 21)], ["slope"])

    def graph(nodes, inputs, outputs):
        ports = [helper.make_tensor_value_info(name, dtype, None) for name, dtype in inputs]
        return helper.make_graph(nodes, "inner", ports, map(helper.make_empty_tensor_value_info, outputs))

    body_inputs = [("step", onnx.TensorProto.INT64), ("go", onnx.TensorProto.BOOL), ("sum", onnx.TensorProto.FLOAT)]
    body = graph([node("Add", ["sum", "x"], ["next"]), node("Identity", ["go"], ["on"])], body_inputs, ["on", "next"])
    nodes = [
        node("Size", ["x"], ["size"]),
        node("Equal", ["size", "six"], ["is_six"]),
        node(
            "If",
            ["is_six"],
            ["chosen"],
            then_branch=graph([node("Leaky", ["x"], ["taken"], domain="own", slope=0.3)], [], ["taken"]),
            else_branch=graph([node("Det", ["x"], ["skipped"])], [], ["skipped"]),
        ),
        node("Loop", ["six", "", "chosen"], ["y"], body=body),
    ]
    x = normal(2, 3)
    model = model_of(nodes, {"x": x}, ["y"], {"six": np.int64(6)}, functions=[function])
    assert np.allclose(run_on_host(model, [x])[0], np.where(x > 0, x, 0.3 * x) + 6 * x, atol=1e-5)


def symbolic_model():
    nodes = [
        node("MatMul", ["x:0", "w"], ["/fc/MatMul_output_0"], "/fc/MatMul"),
        node("Tanh", ["/fc/MatMul_output_0"], ["y[0]"], "/act/Tanh"),
    ]
    model = model_of(nodes, {"x:0": normal(1, 1, 16)}, ["y[0]"], {"w": normal(16, 64)})
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x:0", onnx.TensorProto.FLOAT, ["batch", "tokens", 16]))
    return model


def test_symbolic_dimensions_are_fixed_by_an_option_or_by_the_samples(tmp_path):
    case = OnnxCase.save(tmp_path, symbolic_model(), [(normal(1, 5, 16),) for _ in range(4)])
    words = ["-a", case.model, "-m", CHIP, "-o", tmp_path / "out", "--emulate", 0]
    assert "x:0 has [batch, tokens, 16]" in failure("compile", *words)
    assert "the model takes [batch, tokens, 16]" in failure("compile", *words, "--shape", "x:0=1x5x8")
    assert "it has x:0, batch, tokens" in failure("compile", *words, "--shape", "length=7")
    assert "[1, 5, 16]" in failure("build", *words, "-i", case.list, "--shape", "tokens=7")
    for flags, shape in [
        (["compile", "--shape", "batch=2", "--shape", "tokens=7"], [2, 7, 16]),
        (["compile", "--shape", "tokens=7"], [1, 7, 16]),
        (["build", "-i", case.list, "-c", "16a8w", "--shape", "x:0=1x5x16"], [1, 5, 16]),
        (["build", "-i", case.list, "-c", "16a8w"], [1, 5, 16]),
    ]:
        [port] = hexcast("inspect", hexcast(*flags, *words)["pte"])["inputs"]
        assert (port["name"], port["shape"]) == ("x:0", shape)


def test_recipes_reports_and_the_quantized_model_keep_onnxs_names(tmp_path):
    case = OnnxCase.save(tmp_path, symbolic_model(), [(normal(1, 5, 16),) for _ in range(4)])
    (tmp_path / "recipe.toml").write_text('version = 1\n[[rule]]\nmodule = "/act"\nop = "Tanh"\ncpu = true\n')
    words = ["-i", case.list, "-c", "16a8w", "--recipe", tmp_path / "recipe.toml", "-m", CHIP, "-o", tmp_path / "out"]
    built = hexcast("build", "-a", case.model, *words, "--per_layer")
    assert [(each["op"], each["module"]) for each in built["on_cpu"]] == [("Tanh", "/act/Tanh")]
    assert ("/fc/MatMul", "/fc/MatMul_output_0") in [(each["module"], each["tensor"]) for each in built["layers"]]
    described = hexcast("inspect", built["quantized"])
    assert [each["name"] for each in described["inputs"] + described["outputs"]] == ["x:0", "y[0]"]
    tensors = [tuple(map(torch.from_numpy, sample)) for sample in case.samples]
    assert sqnr(case.expected(), run_in_pytorch(built["quantized"], tensors)) > 30


def test_all_unsupported_nodes_are_listed_and_a_cut_avoids_them(tmp_path):
    nodes = [
        node("ReduceSum", ["x"], ["total"], keepdims=0),
        node("Range", ["zero", "total", "one"], ["steps"], "/durations/Range"),
        node("RandomNormalLike", ["steps"], ["noise"], "/flow/Noise"),
        node("Mystery", ["noise"], ["hidden"], "/flow/Mystery", domain="own"),
        node("Mul", ["steps", "hidden"], ["latents"]),
        node("Det", ["x"], ["unused"], "/unused/Det"),
        node("Tanh", ["latents"], ["audio"]),
    ]
    model = model_of(nodes, {"x": normal(2, 2)}, ["audio"], {"zero": np.float32(0), "one": np.float32(1)})
    case = OnnxCase.save(tmp_path, model, [(normal(9),)])
    message = failure("compile", "-a", case.model, "-m", CHIP, "-o", tmp_path / "out")
    for part in (
        "3 nodes",
        "Range node /durations/Range",
        "RandomNormalLike node /flow/Noise",
        "Mystery node /flow/Mystery",
    ):
        assert part in message
    assert "did you mean latents" in failure("cut", "-a", case.model, "--inputs", "latent", "-o", tmp_path / "out")
    part = hexcast("cut", "-a", case.model, "--inputs", "latents", "-o", tmp_path / "out")["onnx"]
    assert sqnr([[torch.from_numpy(np.tanh(case.samples[0][0]))]], case.execute(part)) > 100
    assert sqnr(run_in_onnx_runtime(part, case.samples), case.execute(part)) > 100


def test_a_cut_gives_its_new_inputs_and_outputs_their_shapes(tmp_path):
    model = symbolic_model()
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, tmp_path / "model.onnx")
    words, middle = ["cut", "-a", tmp_path / "model.onnx", "-o", tmp_path / "out"], "/fc/MatMul_output_0"
    for flags, inputs, outputs in [
        (["--outputs", middle, "--shape", "tokens=7"], [-1, 7, 16], [-1, -1, -1]),
        (["--outputs", middle, "--shape", "x:0=2x7x16"], [2, 7, 16], [2, 7, 64]),
        (["--inputs", middle], [-1, -1, -1], [-1, -1, -1]),
    ]:
        part = hexcast(*words, *flags)
        onnx.checker.check_model(part["onnx"])
        assert (part["inputs"][0]["shape"], part["outputs"][0]["shape"]) == (inputs, outputs)
    assert "cannot have shape" in failure(*words, "--inputs", middle, "--shape", f"{middle}=7x64")


def test_external_data_is_read_and_cannot_leave_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HEXCAST_CACHE_MB", "100")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder, samples = tmp_path / "model", [(normal(1, 5, 16),) for _ in range(4)]
    # The second model has the same file, and other weights beside it.
    for _ in range(2):
        (folder / "model.bin").unlink(missing_ok=True)
        case = OnnxCase.save(folder, symbolic_model(), samples, save_as_external_data=True, location="model.bin")
        quantized = hexcast("quantize", "-a", case.model, "-i", case.list, "-c", "16a8w", "-o", tmp_path / "out")
        assert sqnr(case.expected(), case.execute(quantized["quantized"])) > 30
    words = ["--shape", "x:0=1x5x16", "-m", CHIP, "--format", "bin", "-o", folder]
    assert "model.bin" in failure("compile", "-a", case.model, *words)

    outside = (folder / "model.bin").rename(tmp_path / "outside.bin")
    assert "needs the file model.bin" in failure("inspect", case.model)
    (folder / "model.bin").symlink_to(outside)
    assert "leaves the model's folder" in failure("inspect", case.model)
    # Hugging Face's cache has both files as links into one folder.
    case.model.symlink_to(case.model.rename(tmp_path / "blob"))
    assert hexcast("inspect", case.model)["weights"] == {"float32": 1024}
    model = onnx.load(case.model, load_external_data=False)
    for location in ("../outside.bin", str(outside)):
        model.graph.initializer[0].external_data[0].value = location
        (folder / "other.onnx").write_bytes(model.SerializeToString())
        assert "is not in the model's folder" in failure("inspect", folder / "other.onnx")


def recursive_model(calls):
    def function(level):
        name = "Level0" if calls == 1 else f"Level{level + 1}"
        nodes = [node(name, [f"a{i}"], [f"a{i + 1}"], domain="own") for i in range(calls)]
        body = nodes if level < 40 else [node("Identity", ["a0"], [f"a{calls}"])]
        return helper.make_function("own", f"Level{level}", ["a0"], [f"a{calls}"], body, [helper.make_opsetid("", 21)])

    nodes = [node("Level0", ["x"], ["y"], domain="own")]
    return model_of(nodes, {"x": normal(2)}, ["y"], functions=list(map(function, range(41))))


def with_nodes(*nodes, **constants):
    return model_of(nodes, {"x": normal(2)}, ["y"], constants)


def with_short_data():
    model = with_nodes(node("Add", ["x", "w"], ["y"]), w=normal(2))
    model.graph.initializer[0].dims[0] = 1 << 40
    return model


BAD_MODELS = {
    "has a cycle through the Add node loop": lambda: with_nodes(
        node("Add", ["x", "b"], ["a"], "loop"), node("Relu", ["a"], ["b"], "loop"), node("Relu", ["a"], ["y"])
    ),
    "two nodes make the tensor y": lambda: with_nodes(node("Relu", ["x"], ["y"]), node("Tanh", ["x"], ["y"])),
    "which nothing defines": lambda: with_nodes(node("Add", ["x", "lost"], ["y"])),
    "has 8 bytes": with_short_data,
    "may call itself": lambda: recursive_model(1),
    "more than 200000 nodes": lambda: recursive_model(2),
    "too large": lambda: with_nodes(node("Tile", ["x", "n"], ["y"]), n=np.array([1 << 40])),
    "more constants than hexcast can hold": lambda: with_nodes(
        node("ConstantOfShape", ["n"], ["y"]), n=np.array([1 << 30])
    ),
    "with the attribute twist": lambda: with_nodes(node("Relu", ["x"], ["y"], twist=1)),
    "has opset 99": lambda: model_of([node("Relu", ["x"], ["y"])], {"x": normal(2)}, ["y"], opset=99),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_bad_model_gets_a_clear_error(tmp_path, message):
    onnx.save(BAD_MODELS[message](), tmp_path / "m.onnx")
    assert message in failure("compile", "-a", tmp_path / "m.onnx", "-m", CHIP, "-o", tmp_path / "out")


def test_a_damaged_or_oversized_file_gets_a_clear_error(tmp_path):
    path = tmp_path / "m.onnx"
    for data in (b"", b"<html>", symbolic_model().SerializeToString()[:900]):
        path.write_bytes(data)
        assert "damaged or cut short" in failure("inspect", path)
    with path.open("ab") as file:
        file.truncate(3 << 30)
    assert "at most 2 GB" in failure("inspect", path)
