"""Small ONNX models, and stock ONNX Runtime to judge them."""

import functools
import importlib
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxruntime_qnn
import torch
from harness import PACKAGE, hexcast, sqnr
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

MICROSOFT = "com.microsoft"
DTYPES = {np.dtype(name) for name in ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]}

onnxruntime.set_default_logger_severity(4)
sys.path.insert(0, str(PACKAGE))
package = importlib.import_module("hexcast")


def node_tests():
    """ONNX's own tests of single operators, on the dtypes that hexcast has."""
    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases()

    def is_plain(value):
        return isinstance(value, np.ndarray | np.generic) and value.dtype in DTYPES and value.size > 0

    return [
        test
        for test in tests
        if test.data_sets[0][0]
        and all(is_plain(value) for values in test.data_sets[0] for value in values)
        and all(node.domain == "" for node in test.model.graph.node)
        and "_expanded" not in test.name
    ]


def with_constants(test):
    """Returns the model and its inputs. Short later inputs, such as axes, are constants, as they are in real models."""
    model, inputs = onnx.ModelProto(), []
    model.CopyFrom(test.model)
    for position, (port, value) in enumerate(zip(test.model.graph.input, test.data_sets[0][0], strict=True)):
        if position > 0 and value.ndim <= 1 and value.size <= 10:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
        else:
            inputs.append(np.asarray(value))
    return model, inputs


def normal(*shape):
    return torch.randn(shape).numpy()


def integers(high, *shape, dtype=np.int32):
    return torch.randint(high, shape).numpy().astype(dtype)


def model_of(nodes, inputs, outputs, constants=None, opset=21, **options):
    """`inputs` and `constants` are arrays by name. The outputs have only names."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in inputs.items()
    ]
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", ports, map(helper.make_empty_tensor_value_info, outputs), initializers)
    opsets = [helper.make_opsetid(domain, version) for domain, version in (("", opset), (MICROSOFT, 1), ("own", 1))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **options)


def one_node(op_type, inputs, outputs=1, fixed=(), domain=MICROSOFT, opset=21, **attributes):
    """Returns a model and its sample. An input that is None is left out, and those at `fixed` are constants."""
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    given = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    constants = {names[position]: given.pop(names[position]) for position in fixed}
    results = [f"y{position}" for position in range(outputs)] if isinstance(outputs, int) else outputs
    node = helper.make_node(op_type, names, results, domain=domain, **attributes)
    return model_of([node], given, [name for name in results if name], constants, opset), list(given.values())


def standard(op_type, inputs, **options):
    return one_node(op_type, inputs, domain="", **options)


def padding_mask():
    return np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], np.int32)


def group_query_attention(tokens, past):
    queries, keys, values = normal(1, tokens, 64), normal(1, tokens, 32), normal(1, tokens, 32)
    cache = [normal(1, 2, past, 16), normal(1, 2, past, 16)] if past else [None, None]
    lengths = [np.array([past + tokens - 1], np.int32), np.array(past + tokens, np.int32)]
    inputs = [queries, keys, values, *cache, *lengths, normal(12, 8), normal(12, 8)]
    return one_node(
        "GroupQueryAttention", inputs, 3, [6, 7, 8], num_heads=4, kv_num_heads=2, do_rotary=1, local_window_size=3
    )


def embedding():
    tables = [normal(9, 8), normal(6, 8), normal(2, 8), normal(8), normal(8)]
    inputs = [integers(9, 2, 5), integers(2, 2, 5), *tables, padding_mask()]
    return one_node("EmbedLayerNormalization", inputs, 2, range(2, 7))


def constant_mask():
    steps = [
        ("NonZero", ["mask"], ["found"]),
        ("Transpose", ["found"], ["tuples"]),
        ("GatherND", ["x", "tuples"], ["y"]),
    ]
    mask = np.array([[True, False, True], [False, True, True]])
    return model_of([helper.make_node(*step) for step in steps], {"x": normal(2, 3)}, ["y"], {"mask": mask})


def packed_matmul(bits, zero_points):
    inputs = [normal(3, 40), integers(256, 6, 3, 2 * bits, dtype=np.uint8), normal(6, 3), zero_points, None, normal(6)]
    fixed = [1, 2, 5] if zero_points is None else [1, 2, 3, 5]
    return one_node("MatMulNBits", inputs, fixed=fixed, K=40, N=6, bits=bits, block_size=16)


def recurrent(op_type, gates, **attributes):
    weights = [normal(2, 4 * gates, 3), normal(2, 4 * gates, 4), normal(2, 8 * gates)]
    inputs = [normal(5, 2, 3), *weights, np.array([5, 3], np.int32), normal(2, 2, 4)]
    return standard(op_type, inputs, outputs=2, fixed=[1, 2, 3], hidden_size=4, direction="bidirectional", **attributes)


def resized(scale, **attributes):
    return standard(
        "Resize", [normal(1, 2, 10, 6), None, np.array([1, 1, scale, scale], np.float32)], fixed=[2], **attributes
    )


def transposed(**attributes):
    return standard("ConvTranspose", [normal(1, 4, 5, 6), normal(4, 2, 3, 3), normal(2)], fixed=[1, 2], **attributes)


# Nodes that ONNX's own tests do not cover: ONNX Runtime's fused ops, older opsets, and what other exporters write.
FUSED = {
    "Attention with a mask": lambda: one_node(
        "Attention", [normal(2, 5, 8), normal(8, 24), normal(24), padding_mask()], fixed=[1, 2], num_heads=2
    ),
    "Attention with lengths and a bias": lambda: one_node(
        "Attention",
        [normal(2, 5, 8), normal(8, 20), normal(20), np.array([5, 2], np.int32), None, normal(1, 2, 5, 5)],
        fixed=[1, 2],
        num_heads=2,
        qkv_hidden_sizes=[8, 8, 4],
    ),
    "Attention with a past": lambda: one_node(
        "Attention",
        [normal(1, 3, 8), normal(8, 24), normal(24), None, normal(2, 1, 2, 4, 4)],
        2,
        [1, 2],
        num_heads=2,
        unidirectional=1,
    ),
    "MultiHeadAttention": lambda: one_node(
        "MultiHeadAttention",
        [normal(2, 3, 8), normal(2, 5, 8), normal(2, 5, 8), normal(24), padding_mask()],
        fixed=[3],
        num_heads=2,
    ),
    "GroupQueryAttention for a prompt": lambda: group_query_attention(5, 0),
    "GroupQueryAttention for a token": lambda: group_query_attention(1, 6),
    "RotaryEmbedding": lambda: one_node(
        "RotaryEmbedding",
        [normal(2, 3, 16), integers(9, 2, 3, dtype=np.int64), normal(9, 4), normal(9, 4)],
        fixed=[2, 3],
        interleaved=1,
    ),
    "EmbedLayerNormalization": embedding,
    "SkipLayerNormalization": lambda: one_node(
        "SkipLayerNormalization",
        [normal(2, 3, 8), normal(2, 3, 8), normal(8), normal(8), normal(8)],
        ["y", "", "", "sum"],
        [2, 3, 4],
    ),
    "SkipSimplifiedLayerNormalization": lambda: one_node(
        "SkipSimplifiedLayerNormalization", [normal(2, 3, 8), normal(2, 3, 8), normal(8)], fixed=[2]
    ),
    "FastGelu": lambda: one_node("FastGelu", [normal(3, 8) * 3, normal(8)], fixed=[1]),
    "BiasGelu": lambda: one_node("BiasGelu", [normal(3, 8) * 3, normal(8)], fixed=[1]),
    "QuickGelu": lambda: one_node("QuickGelu", [normal(3, 8) * 3], alpha=1.5),
    "FusedMatMul": lambda: one_node(
        "FusedMatMul", [normal(3, 2, 4), normal(2, 5, 4)], alpha=0.5, transB=1, transBatchA=1
    ),
    "FusedGemm": lambda: one_node(
        "FusedGemm", [normal(3, 4), normal(4, 5), normal(5)], fixed=[1, 2], activation="LeakyRelu", activation_alpha=0.2
    ),
    "FusedConv": lambda: one_node(
        "FusedConv",
        [normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(3)],
        fixed=[1, 2],
        activation="Clip",
        activation_params=[0.0, 2.0],
    ),
    "MatMulNBits": lambda: packed_matmul(4, None),
    "MatMulNBits with zero points": lambda: packed_matmul(4, integers(256, 6, 2, dtype=np.uint8)),
    "MatMulNBits of 8 bits": lambda: packed_matmul(8, None),
    "GatherBlockQuantized": lambda: one_node(
        "GatherBlockQuantized",
        [integers(256, 5, 16, dtype=np.uint8), integers(5, 2, 3), normal(5, 2)],
        fixed=[0, 2],
        block_size=16,
    ),
    "Softmax of opset 11": lambda: standard("Softmax", [normal(2, 3, 4)], opset=11),
    "Conv with TensorFlow's padding": lambda: standard(
        "Conv", [normal(1, 2, 8, 7), normal(3, 2, 3, 3)], fixed=[1], auto_pad="SAME_UPPER", strides=[2, 2]
    ),
    "MaxPool with TensorFlow's padding": lambda: standard(
        "MaxPool", [normal(1, 2, 8, 7)], kernel_shape=[3, 3], auto_pad="SAME_UPPER", strides=[2, 2]
    ),
    "AveragePool with uneven padding": lambda: standard(
        "AveragePool", [normal(1, 2, 8, 7)], kernel_shape=[3, 2], pads=[0, 1, 2, 0], count_include_pad=1
    ),
    "ConvTranspose with uneven padding": lambda: transposed(strides=[2, 3], pads=[0, 2, 1, 0], output_padding=[1, 1]),
    "ConvTranspose with TensorFlow's padding": lambda: transposed(strides=[2, 2], auto_pad="SAME_UPPER"),
    "Resize by a fraction": lambda: resized(0.7, mode="linear"),
    "Resize as in YOLO": lambda: resized(2, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    "Resize as in Keras": lambda: resized(3, mode="linear", coordinate_transformation_mode="asymmetric"),
    "LSTM with lengths": lambda: recurrent("LSTM", 4, clip=1.5),
    "GRU with lengths": lambda: recurrent("GRU", 3),
    "NonZero of a constant": lambda: (constant_mask(), [normal(2, 3)]),
    "Gather from the end": lambda: standard("Gather", [normal(6, 3), integers(12, 4, 3) - 6], fixed=[0]),
}

# A process may register a provider only once.
register_provider = functools.cache(onnxruntime.register_execution_provider_library)


def session_of(model):
    """A session of stock ONNX Runtime. A compiled model gets the QNN provider, which runs it on the emulator."""
    options = onnxruntime.SessionOptions()
    if isinstance(model, onnx.ModelProto):
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    if Path(model).name.endswith("_qnn.onnx"):
        register_provider(onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path())
        devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == onnxruntime_qnn.EP_NAME]
        options.add_provider_for_devices(devices, {"backend_path": onnxruntime_qnn.get_qnn_htp_path()})
    return onnxruntime.InferenceSession(model, options)


def run_in_onnx_runtime(model, samples):
    session = session_of(model)
    names = [port.name for port in session.get_inputs()]
    feeds = (dict(zip(names, map(np.asarray, sample), strict=True)) for sample in samples)
    return [[torch.from_numpy(output) for output in session.run(None, feed)] for feed in feeds]


@dataclass
class OnnxCase:
    """A saved ONNX model, with its samples in an input list."""

    model: Path
    samples: list

    @classmethod
    def save(cls, folder, model, samples, **options):
        folder.mkdir(exist_ok=True)
        onnx.save(model, folder / "model.onnx", **options)
        return cls.of_file(folder / "model.onnx", samples)

    @classmethod
    def of_file(cls, model, samples):
        case = cls(model, samples)
        lines = []
        for number, sample in enumerate(samples):
            for index, value in enumerate(sample):
                np.save(case.folder / f"input_{number}_{index}.npy", np.asarray(value))
            lines.append(" ".join(f"input_{number}_{index}.npy" for index in range(len(sample))) + "\n")
        case.list.write_text("".join(lines))
        return case

    @property
    def folder(self):
        return self.model.parent

    @property
    def list(self):
        return self.folder / "samples.txt"

    def expected(self):
        return run_in_onnx_runtime(self.model, self.samples)

    def execute(self, path=None):
        files = hexcast("execute", "-a", path or self.model, "-i", self.list, "-o", self.folder / "outputs")["outputs"]
        count = len(files) // len(self.samples)
        return [list(map(torch.load, files[start : start + count])) for start in range(0, len(files), count)]

    def sqnr_on_host(self):
        return sqnr(self.expected(), self.execute())
