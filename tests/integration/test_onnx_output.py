"""The formats onnx and bin, in stock ONNX Runtime with its QNN provider on the emulator."""

import json
import math
from pathlib import Path

import numpy as np
import onnx
import torch
from harness import CHIP, Case, Lambda, failure, function, hexcast, sqnr
from onnx import helper
from onnx_models import OnnxCase, integers, model_of, normal, package, run_in_onnx_runtime, session_of
from torch import nn
from torch.nn import functional

node = helper.make_node


def ports_of(session):
    return [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]


def test_onnx_runtime_runs_it_with_the_users_ports_and_a_cpu_node_in_the_middle(tmp_path):
    nodes = [
        node("Gather", ["table", "input.ids"], ["tensor_3"]),
        node("Add", ["tensor_3", "a/offset"], ["sum"]),
        node("Tanh", ["sum"], ["middle"], "on_cpu"),
        node("MatMul", ["middle", "w"], ["z"]),
        node("Reshape", ["z", "shape"], ["tensor_5"]),
        node("ReduceMean", ["z"], ["0"], keepdims=0),
        node("Identity", ["z"], ["again"]),
    ]
    samples = [(normal(2, 4, 8), integers(9, 2, 4, dtype=np.int64), normal(1)) for _ in range(4)]
    inputs = dict(zip(["a/offset", "input.ids", "unused"], samples[0], strict=True))
    constants = {"table": normal(9, 8), "w": normal(8, 6), "shape": np.array([2, 2, 2, 2, 3])}
    case = OnnxCase.save(tmp_path, model_of(nodes, inputs, ["z", "tensor_5", "0", "again"], constants), samples)
    (tmp_path / "recipe.toml").write_text('version = 1\n[[rule]]\nmodule = "on_cpu"\ncpu = true\n')
    words = ["-m", CHIP, "-o", tmp_path / "out"]
    built = hexcast(
        "build", "-a", case.model, "-i", case.list, "-c", "16a8w", "--recipe", tmp_path / "recipe.toml", *words
    )
    path = hexcast("compile", "-a", built["quantized"], "--format", "onnx", *words)["onnx"]

    assert Path(path).name == "model_quantized_qnn.onnx"
    onnx.checker.check_model(path)
    assert hexcast("inspect", path)["operators"]["com.microsoft.EPContext"] == 2
    assert ports_of(session_of(path)) == ports_of(session_of(case.model))
    stock = run_in_onnx_runtime(path, samples)
    assert sqnr(case.execute(built["pte"]), stock) > 100
    assert sqnr(case.execute(path), stock) > 100
    compared = hexcast(
        "compare", "-i", case.list, "--float", case.model, "--compiled", path, "-o", tmp_path / "compared"
    )
    assert compared["sqnr_db"]["float_vs_compiled"] > 30
    assert np.array_equal(package.load(path)(*samples[0])[0], case.execute(path)[0][0])


def test_every_cpu_node_becomes_standard_ops(tmp_path, save):
    def body(self, x, counts):
        grid = x[:, :2].permute(0, 2, 3, 1).tanh()
        images = [
            self.conv(x),
            self.up(x),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.interpolate(x, scale_factor=2),
            functional.interpolate(x, size=(5, 9), mode="bilinear"),
            functional.pixel_shuffle(x, 2),
            functional.pixel_unshuffle(x, 2),
            functional.grid_sample(x, grid, padding_mode="border", align_corners=False),
            functional.pad(x, (1, 2, 2, 0), "reflect"),
        ]
        rows = [
            self.linear(x),
            x.softmax(-1),
            functional.gelu(x, approximate="tanh"),
            x.clamp(max=0.5),
            x.flip(1)[..., ::2],
        ]
        found = [*x.topk(2), x.argmax(1), x.cumsum(2), x.amax(3), x.abs().rsqrt(), functional.layer_norm(x, [6])]
        logic = [
            counts // -3,
            (counts > 2) & (counts != 5),
            torch.where(counts > 1, counts, counts * 2),
            (counts > 6).any(0),
        ]
        indexed = [
            x.gather(3, counts.long().clamp(0, 5).expand(1, 4, 6, 6)),
            x.index_add(3, counts.long().clamp(0, 5), x),
        ]
        return *images, *rows, *found, *logic, *indexed

    module = Lambda(body, conv=nn.Conv2d(4, 2, 3), up=nn.ConvTranspose2d(4, 2, 3, 2), linear=nn.Linear(6, 3))
    case = save(module, (torch.randn(1, 4, 6, 6), torch.tensor([0, 7, 2, 5, 3, 1], dtype=torch.int8)))
    (tmp_path / "recipe.toml").write_text('version = 1\n[[rule]]\nop = "*"\ncpu = true\n')
    words = ["-i", case.list, "--recipe", tmp_path / "recipe.toml", "-c", "16a16w", "-m", CHIP, "-o", tmp_path / "out"]
    path = hexcast("build", "-a", case.model, *words, "--format", "onnx")["onnx"]
    stock = run_in_onnx_runtime(path, case.samples)
    assert sqnr(case.expected(), stock) > 55
    assert sqnr(case.execute(path), stock) > 100


def test_buffers_become_inputs_and_outputs_and_a_device_runs_the_file(mixed, phone, tmp_path):
    case, pte = mixed
    path = hexcast(
        "compile", "-a", case.folder / "16a8w/model_quantized.pt2", "-m", CHIP, "--format", "onnx", "-o", tmp_path
    )["onnx"]
    expected = case.execute(pte)
    assert sqnr(expected, case.execute(path)) > 100
    hexcast("execute", "-a", path, "-i", case.list, "-o", tmp_path / "device", *phone.flags)
    assert sqnr([expected[2][:1]], [[torch.load(tmp_path / "device/output_2_0.pt")]]) > 100

    session, buffers, stock = session_of(path), {}, []
    [buffer] = [port.name for port in session.get_overridable_initializers()]
    for sample in case.samples:
        feed = {port.name: value.numpy() for port, value in zip(session.get_inputs(), sample, strict=True)}
        *outputs, buffers[buffer] = session.run(None, feed | buffers)
        stock.append(list(map(torch.from_numpy, outputs)))
    assert sqnr(expected, stock) > 100


def test_several_methods_become_models_that_share_a_binary(tmp_path):
    layer = nn.Linear(32, 32)
    module = Lambda(lambda self, x: {"scores": self.layer(x)}, layer=layer)
    cases = {
        name: Case.export(tmp_path / name, module, [(torch.randn(1, length, 32),) for _ in range(3)])
        for name, length in (("short", 2), ("long", 6))
    }
    words = [
        word for name, case in cases.items() for word in ("-a", f"{name}={case.model}", "-i", f"{name}={case.list}")
    ]
    words += ["-c", "16a8w", "-m", CHIP, "--format", "onnx", "-o", tmp_path / "out"]

    result = hexcast("build", *words)
    assert [Path(each).name for each in [result["onnx"], *result["other_files"]]] == [
        "short_qnn.onnx",
        "model_qnn.bin",
        "long_qnn.onnx",
    ]
    for name, case in cases.items():
        [context] = onnx.load(tmp_path / f"out/{name}_qnn.onnx").graph.node
        assert (context.name, list(context.output)) == (name, ["scores"])
        assert helper.get_node_attr_value(context, "ep_cache_context") == b"model_qnn.bin"
        assert sqnr(case.expected(), case.execute(tmp_path / f"out/{name}_qnn.onnx")) > 30

    # The emulator loads no shared weights.
    hexcast("build", *words, "--no_weight_sharing")
    assert not (tmp_path / "out/model_qnn.bin").exists()
    for name, case in cases.items():
        assert sqnr(case.expected(), run_in_onnx_runtime(tmp_path / f"out/{name}_qnn.onnx", case.samples)) > 30


def test_a_bare_binary_comes_with_its_tensors_and_encodings(tmp_path):
    samples = [(normal(2, 16),) for _ in range(4)]
    model = model_of([node("MatMul", ["x", "w"], ["y"])], {"x": samples[0][0]}, ["y"], {"w": normal(16, 8)})
    built = package.build(
        model, samples, soc=CHIP, config="16a8w", format="bin", quantized_io=True, output_folder=tmp_path
    )
    [graph] = json.loads(built.bin.with_suffix(".json").read_text())["methods"]["forward"]["graphs"]
    [x], [y] = graph["inputs"], graph["outputs"]
    assert (graph["file"], x["name"], x["dtype"], y["name"], y["shape"]) == (
        "model_quantized.bin",
        "x",
        "uint16",
        "y",
        [2, 8],
    )

    # The description alone must be enough to call the binary.
    wrapped = hexcast("compile", "-a", built.bin, "-m", CHIP, "--format", "onnx", "-o", tmp_path)["onnx"]
    levels = np.rint(samples[0][0] / x["encoding"]["scale"] + x["encoding"]["zero_point"]).astype(np.uint16)
    [found] = session_of(wrapped).run(None, {"x": levels})
    reals = (found.astype(np.float32) - y["encoding"]["zero_point"]) * np.float32(y["encoding"]["scale"])
    assert sqnr(run_in_onnx_runtime(model, samples[:1]), [[torch.from_numpy(reals)]]) > 30

    changed = onnx.load(wrapped)
    changed.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", onnx.TensorProto.UINT16, [16, 2]))
    onnx.save(changed, wrapped)
    assert "has x as uint16[2, 16], but the model has it as uint16[16, 2]" in failure("inspect", wrapped)


def test_a_bare_binary_has_no_cpu_nodes(tmp_path, save):
    case = save(function(lambda x: (x * math.pi).sin() + x.long().float()), (torch.randn(4) * 1e4,))
    words = ["-i", case.list, "--recipe", tmp_path / "recipe.toml", "-c", "16a8w", "-m", CHIP, "-o", tmp_path / "out"]
    (tmp_path / "recipe.toml").write_text('version = 1\n[[rule]]\nop = "sin"\ncpu = true\n')
    assert "a bare context binary has no CPU kernel" in failure("build", "-a", case.model, *words, "--format", "bin")
