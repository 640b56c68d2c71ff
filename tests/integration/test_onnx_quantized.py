"""Models that ONNX Runtime's own quantizer has written."""

import pytest
import torch
from harness import CHIP, Lambda, hexcast, sqnr
from onnx_models import OnnxCase
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from torch import nn


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.feeds = ({"x": x.numpy()} for (x,) in samples)

    def get_next(self):
        return next(self.feeds, None)


def exported(folder, module, samples):
    torch.onnx.export(module.eval(), samples[0], folder / "float.onnx", input_names=["x"], dynamo=False)
    return folder / "float.onnx"


def small_cnn():
    def body(self, x):
        hidden = self.stem(x)
        both = torch.cat([hidden + self.block(hidden), hidden * hidden.sigmoid()], 1)
        return self.head(nn.functional.adaptive_avg_pool2d(both, 1).flatten(1))

    stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2))
    return Lambda(body, stem=stem, block=nn.Conv2d(8, 8, 3, padding=1), head=nn.Linear(16, 6))


@pytest.mark.parametrize(
    ("form", "activations"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt16),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
def test_a_statically_quantized_model_keeps_its_encodings(tmp_path, form, activations):
    samples = [(torch.randn(1, 3, 12, 12),) for _ in range(4)]
    source, path = exported(tmp_path, small_cnn(), samples), tmp_path / "model.onnx"
    options = {"quant_format": form, "activation_type": activations, "per_channel": True, "reduce_range": True}
    quantization.quantize_static(source, path, Reader(samples), **options)
    case = OnnxCase.of_file(path, samples)
    assert case.sqnr_on_host() > 40
    result = hexcast("build", "-a", path, "-i", case.list, "-m", CHIP, "-o", tmp_path / "out")
    assert (result["scheme"], result["on_cpu"], result["in_fp16"]) == ("as given", [], [])
    assert sqnr(case.expected(), case.execute(result["quantized"])) > 40
    assert sqnr(case.expected(), case.execute(result["pte"])) > 30


def test_a_dynamically_quantized_model_is_calibrated_anew(tmp_path):
    samples = [(torch.randint(50, (1, 8)),) for _ in range(40)]
    module = nn.Sequential(nn.Embedding(50, 32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 16))
    source, path = exported(tmp_path, module, samples), tmp_path / "model.onnx"
    quantization.quantize_dynamic(source, path, per_channel=True, reduce_range=True)
    case = OnnxCase.of_file(path, samples)
    assert case.sqnr_on_host() > 50
    result = hexcast("build", "-a", path, "-i", case.list, "-m", CHIP, "-o", tmp_path / "out")
    assert "calibrated anew" in str(result["warnings"])
    assert (result["scheme"], result["on_cpu"], result["in_fp16"]) == ("auto", [], [])
    assert sqnr(case.expected(), case.execute(result["pte"])) > 25
