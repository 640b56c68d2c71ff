"""Small models, quantized by PyTorch's and torchao's own tools. Each function gives a module and its samples."""

import torch
import torch.nn.functional as F
from harness import Lambda
from torch import nn, randn
from torch.ao.quantization import fake_quantize
from torchao import quantization as ao
from torchao.quantization.granularity import PerAxis, PerGroup
from torchao.quantization.pt2e import move_exported_model_to_eval, quantize_pt2e


def small_cnn():
    def body(m, x):
        x = m.norm(m.first(x)).relu()
        x = F.max_pool2d(torch.cat([F.hardtanh(m.second(x), 0, 6) + x, x], 1), 2)
        return m.head(F.adaptive_avg_pool2d(m.up(x), 1).flatten(1))

    layers = {
        "first": nn.Conv2d(3, 8, 3, padding=1),
        "norm": nn.BatchNorm2d(8),
        "second": nn.Conv2d(8, 8, 3, padding=1, groups=8),
        "up": nn.ConvTranspose2d(16, 16, 2, 2),
        "head": nn.Linear(16, 10),
    }
    return Lambda(body, **layers).eval(), [(randn(2, 3, 8, 8),) for _ in range(4)]


def small_mlp():
    """Its samples have a row of zeros and a faint one, whose dynamic scales fp16 cannot invert."""
    rows = torch.tensor([1, 0, 1e-4, 8])[:, None]
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 8)), [(randn(4, 64) * rows,) for _ in range(4)]


def with_pt2e(quantizer, model=small_cnn):
    module, samples = model()
    graph = torch.export.export(module, samples[0]).module()
    graph = quantize_pt2e.prepare_pt2e(graph, quantizer)
    for sample in samples:
        graph(*sample)
    return move_exported_model_to_eval(quantize_pt2e.convert_pt2e(graph)), samples


def xnnpack(model=small_cnn, **options):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as tool

    quantizer = tool.XNNPACKQuantizer().set_global(tool.get_symmetric_quantization_config(**options))
    return with_pt2e(quantizer, model)


def x86_inductor(model=small_cnn, **options):
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as tool

    config = tool.get_default_x86_inductor_quantization_config(**options)
    return with_pt2e(tool.X86InductorQuantizer().set_global(config), model)


def torchao(config):
    module, samples = small_mlp()
    ao.quantize_(module, config)
    return module, samples


def fused_fake_quantizers(observes):
    def body(m, x):
        return m.after(F.linear(m.before(x), m.on_weight(m.layer.weight), m.layer.bias).relu())

    parts = {
        "before": fake_quantize.FusedMovingAvgObsFakeQuantize(quant_min=0, quant_max=127),
        "on_weight": fake_quantize.default_fused_per_channel_wt_fake_quant(),
        "after": fake_quantize.default_fused_act_fake_quant(),
    }
    module, samples = Lambda(body, layer=nn.Linear(32, 16), **parts), [(randn(4, 32),) for _ in range(4)]
    module(*samples[0])
    return module if observes else module.apply(fake_quantize.disable_observer), samples


def fake_quantize_calls():
    """With a 4-bit activation, weights that the NPU cannot hold, and scales for an activation's channels."""

    def body(m, x):
        x = torch._fake_quantize_learnable_per_tensor_affine(x, m.scales[:1] * 128, m.zeros[:1] + 0.4, -8, 7)
        shifted = torch.fake_quantize_per_channel_affine(m.a.weight, m.scales, m.zeros.int() * 30 + 20, 0, 0, 255)
        by_input = torch._fake_quantize_learnable_per_channel_affine(m.b.weight, m.scales, m.zeros, 1, -128, 127)
        whole = torch.fake_quantize_per_tensor_affine(m.c.weight, 0.003, 20, -128, 127)
        y = torch.fake_quantize_per_tensor_affine(F.linear(x, whole, m.c.bias), 1e-4, -900, -32768, 32767)
        by_channel = torch.fake_quantize_per_channel_affine(x, m.scales * 8, m.zeros + 0.25, 1, -128, 127)
        return F.linear(x, shifted, m.a.bias), F.linear(x, by_input), y, by_channel

    layers = {name: nn.Linear(8, 8) for name in "abc"}
    module = Lambda(body, scales=torch.linspace(1 / 512, 1 / 256, 8), zeros=torch.arange(8.0), **layers)
    return module, [((randn(4, 8) * 64).round() / 64 + 1 / 128,) for _ in range(4)]


def tokens_and_groups():
    import torch.ao.quantization.fx._decomposed  # noqa: F401 (registers the operators)

    ops, limits = torch.ops.quantized_decomposed, (-128, 127, torch.int8)

    def body(m, x):
        levels = ops.quantize_per_channel_group(m.weight, m.scales, m.zeros, -8, 7, torch.int8, 32)
        weight = ops.dequantize_per_channel_group(levels, m.scales, m.zeros, -8, 7, torch.int8, 32, torch.float32)
        results = []
        for choose in (ops.choose_qparams_per_token, ops.choose_qparams_per_token_asymmetric):
            chosen = choose(x, torch.int8)
            rounded = ops.dequantize_per_token(
                ops.quantize_per_token(x, *chosen, *limits), *chosen, *limits, torch.float32
            )
            results.append(F.linear(rounded, weight))
        return results

    parts = {"weight": randn(8, 64), "scales": torch.rand(8, 2) / 4 + 0.3, "zeros": torch.randint(-2, 3, (8, 2))}
    return Lambda(body, **parts), small_mlp()[1]


def shifted_to_unsigned():
    """What torchao's dynamic int8 is on a processor with VNNI; this form does not depend on the machine."""

    def body(m, x):
        scales = x.abs().amax(-1, keepdim=True) / 127
        levels = (x / scales).round().clamp(-128, 127).to(torch.int8)
        product = torch._int_mm((levels.int() + 128).to(torch.uint8), m.weight)
        return (product - m.weight.sum(0, keepdim=True, dtype=torch.int32) * 128).float() * scales / 1000

    return Lambda(body, weight=torch.randint(-127, 128, (64, 8), dtype=torch.int8)), small_mlp()[1]


MODELS = {
    "xnnpack": xnnpack,
    "xnnpack_per_channel": lambda: xnnpack(is_per_channel=True),
    "xnnpack_dynamic": lambda: xnnpack(small_mlp, is_per_channel=True, is_dynamic=True),
    "x86_inductor": lambda: x86_inductor(reduce_range=True),
    "tokens_and_groups": tokens_and_groups,
    "shifted_to_unsigned": shifted_to_unsigned,
    "fake_quantize_calls": fake_quantize_calls,
    "fused_fake_quantizers": lambda: fused_fake_quantizers(observes=False),
    "observing_fake_quantizers": lambda: fused_fake_quantizers(observes=True),
    "torchao_int4_groups": lambda: torchao(ao.IntxWeightOnlyConfig(torch.int4, PerGroup(32))),
    "torchao_int4_rows": lambda: torchao(ao.IntxWeightOnlyConfig(torch.int4, PerAxis(0), ao.MappingType.ASYMMETRIC)),
    "torchao_int8": lambda: torchao(ao.Int8WeightOnlyConfig()),
    "torchao_float8": lambda: torchao(ao.Float8WeightOnlyConfig()),
    "torchao_dynamic_int4": lambda: torchao(ao.Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))),
    "torchao_asymmetric_int8": lambda: torchao(
        ao.Int8DynamicActivationInt8WeightConfig(act_mapping_type=ao.MappingType.ASYMMETRIC)
    ),
    "torchao_dynamic_int8": lambda: torchao(ao.Int8DynamicActivationInt8WeightConfig()),
}
