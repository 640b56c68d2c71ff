"""Stock ONNX Runtime with its QNN provider, on the emulator.

As a program, it is ONNX Runtime's own flow from a float model to a context cache:
stock_onnx_runtime.py MODEL.onnx SAMPLES SCHEME SOC_ID HTP_ARCH OUTPUT.onnx, with the samples in an .npz of stacks.
"""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
import onnxruntime_qnn

# The provider warns of features that it has only on Windows.
onnxruntime.set_default_logger_severity(3)


@cache
def qnn_devices() -> list[Any]:
    onnxruntime.register_execution_provider_library(onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path())
    return [each for each in onnxruntime.get_ep_devices() if each.ep_name == onnxruntime_qnn.EP_NAME]


def session_for(model: Path, settings: dict[str, str] | None = None, **provider: str) -> Any:
    options = onnxruntime.SessionOptions()
    for key, value in (settings or {}).items():
        options.add_session_config_entry(key, value)
    options.add_provider_for_devices(qnn_devices(), {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), **provider})
    return onnxruntime.InferenceSession(model, options)


def run(model: Path, samples: Sequence[Sequence[Any]]) -> list[list[Any]]:
    session = session_for(model)
    names = [port.name for port in session.get_inputs()]
    return [session.run(None, dict(zip(names, map(numpy.asarray, sample), strict=True))) for sample in samples]


def quantize_and_compile(model: Path, samples: Path, scheme: str, soc_id: str, arch: str, output: Path) -> None:
    from onnxruntime import quantization
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config, qnn_preprocess_model

    stacks = dict(numpy.load(samples))
    feeds = (dict(zip(stacks, sample, strict=True)) for sample in zip(*stacks.values(), strict=True))
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})()
    prepared, quantized = output.with_name("prepared.onnx"), output.with_name("quantized.onnx")
    source = prepared if qnn_preprocess_model(model, prepared, fuse_layernorm=True) else model
    kinds = quantization.QuantType
    activations = kinds.QUInt16 if scheme == "16a8w" else kinds.QUInt8
    config = get_qnn_qdq_config(source, reader, activation_type=activations, weight_type=kinds.QInt8, per_channel=True)
    quantization.quantize(source, quantized, config)
    settings = {"ep.context_enable": "1", "ep.context_embed_mode": "1", "ep.context_file_path": str(output)}
    session_for(quantized, settings, soc_model=soc_id, htp_arch=arch, htp_graph_finalization_optimization_mode="3")


if __name__ == "__main__":
    model_file, sample_file, scheme_name, soc, htp, result = sys.argv[1:]
    quantize_and_compile(Path(model_file), Path(sample_file), scheme_name, soc, htp, Path(result))
