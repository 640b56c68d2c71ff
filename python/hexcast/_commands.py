"""The commands for a model of your own."""

from collections.abc import Mapping
from typing import Any, Unpack

from . import _options
from ._errors import UsageError
from ._reference import reference_of
from ._result import Result
from ._run import Metric, run
from ._sources import (
    Model,
    Samples,
    SampleStream,
    archive_of,
    classes_of,
    is_onnx,
    is_path,
    names_methods,
    program_of,
    serialized,
)

# By option: what messages call samples and models that are in memory.
SAMPLE_NAMES = {"input_list": "samples", "eval_list": "eval_list"}
MODEL_NAMES = {"artifact": "model", "float": "float", "quantized": "quantized"}


def with_sources(keywords: Mapping[str, Any], *, needs_reference: bool) -> dict[str, Any]:
    """Converts the models and the samples among the keywords. A float model in memory is the reference too."""
    converted = dict(keywords)
    streams = {
        key: SampleStream(keywords[key], name) for key, name in SAMPLE_NAMES.items() if keywords.get(key) is not None
    }
    for key, name in MODEL_NAMES.items():
        if is_onnx(keywords.get(key)):
            converted[key] = serialized(keywords[key], name)
            continue
        program = program_of(keywords.get(key), streams.get("input_list"))
        if program is None:
            continue
        converted[key] = archive_of(program, name)
        if needs_reference and key != "quantized":
            converted["reference"] = reference_of(keywords[key], program)
    for key, stream in streams.items():
        converted[key] = stream.read()
    if (labels := keywords.get("labels")) is not None and not is_path(labels):
        converted["labels"] = classes_of(labels)
    return converted


def run_on_sources(
    command: str, keywords: Mapping[str, Any], methods: Mapping[str, Mapping[str, Any]] | None = None
) -> Result:
    needs_reference = command in ("build", "quantize", "compare")
    of_methods = {name: with_sources(own, needs_reference=needs_reference) for name, own in (methods or {}).items()}
    return run(command, with_sources(keywords, needs_reference=needs_reference), of_methods)


def is_mapping(value: object) -> bool:
    return isinstance(value, Mapping)


def split_by_method(keywords: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Takes out of `keywords` what belongs to one method: the models, the samples, and each dict by method."""
    models = keywords.pop("artifact")
    samples = keywords.pop("input_list")
    if not isinstance(models, Mapping):
        models = dict.fromkeys(samples, models)
    if not models:
        raise UsageError("`model` is a dict without any method")
    if not isinstance(samples, Mapping) or set(samples) != set(models):
        raise UsageError(f"`samples` must be a dict with the names of the methods: {', '.join(map(str, models))}")
    methods = {name: {"artifact": models[name], "input_list": samples[name]} for name in models}
    for key in (
        "eval_list",
        "shape",
        "recipe",
        "labels",
        "expected",
        "metric",
        "detector",
        "annotations",
        "class_numbers",
    ):
        value = keywords.get(key)
        # The keys of a plain `shape` are inputs, and its values are sizes.
        if not isinstance(value, Mapping) or (key == "shape" and not all(map(is_mapping, value.values()))):
            continue
        for name, own in keywords.pop(key).items():
            if name not in methods:
                raise UsageError(f"`{key}` names the method {name}, but the methods are {', '.join(methods)}")
            methods[name][key] = own
    return methods


def build(
    model: Model,
    samples: Samples,
    *,
    eval_list: Samples = None,
    metric: Metric | Mapping[str, Metric] | None = None,
    target_metric_drop: float | None = None,
    **options: Unpack[_options.Build],
) -> Result:
    """Quantizes a model, compiles it for the chip `soc`, and measures the result.

    `model` is a .pt2 or an .onnx, an ExportedProgram, a ModelProto, or an nn.Module, which is exported in eval mode on
    the first sample.
    `samples` and `eval_list` are an input list or a folder of photos; or an iterable, such as a DataLoader, of arrays
    or tensors, or of tuples or dicts of them. `metric(number, outputs)` scores one measured sample, higher for better;
    the scheme "auto" keeps the drop of its mean within `target_metric_drop`.

    For several methods in one .pte, `samples` is a dict by the methods' names. `model`, `eval_list`, `shape`,
    `recipe`, `labels`, `expected` and `metric` may then be such dicts too.

    A model that is written but not shown to be right raises AccuracyError, whose `result` has the figures.
    """
    keywords = {"artifact": model, "input_list": samples, "eval_list": eval_list, **options}
    keywords |= {"metric": metric, "target_metric_drop": target_metric_drop}
    methods = split_by_method(keywords) if isinstance(model, Mapping) or names_methods(samples, model) else None
    return run_on_sources("build", keywords, methods)


def quantize(
    model: Model,
    samples: Samples,
    *,
    eval_list: Samples = None,
    metric: Metric | None = None,
    target_metric_drop: float | None = None,
    **options: Unpack[_options.Quantize],
) -> Result:
    """Calibrates a float model, and writes it quantized, to `result.quantized`. The arguments are those of `build`."""
    keywords = {"artifact": model, "input_list": samples, "eval_list": eval_list, **options}
    return run_on_sources("quantize", keywords | {"metric": metric, "target_metric_drop": target_metric_drop})


def compile(model: Model, **options: Unpack[_options.Compile]) -> Result:
    """Compiles a quantized model, or a float one in fp16, for the chip `soc`, to `result.pte`.

    With `format="onnx"` or `"bin"`, the file is `result.onnx` or `result.bin`.
    """
    return run_on_sources("compile", {"artifact": model, **options})


def execute(model: Model, samples: Samples = None, **options: Unpack[_options.Execute]) -> Result:
    """Runs a model on the host engine, or a .pte on the emulator or a device. `result.outputs` lists the files."""
    return run_on_sources("execute", {"artifact": model, "input_list": samples, **options})


def compare(
    samples: Samples,
    *,
    float: Model = None,
    quantized: Model = None,
    compiled: _options.PathLike | None = None,
    metric: Metric | None = None,
    **options: Unpack[_options.Compare],
) -> Result:
    """Measures how closely two or three forms of a model agree, as `result.sqnr_db`."""
    models = {"float": float, "quantized": quantized, "compiled": compiled}
    return run_on_sources("compare", {**models, "input_list": samples, "metric": metric, **options})


def inspect(model: Model, **options: Unpack[_options.Inspect]) -> Result:
    """Describes a model or a file. With `soc`, it lists the nodes that the chip's NPU cannot run."""
    return run_on_sources("inspect", {"artifact": model, **options})


def cut(model: Model, **options: Unpack[_options.Cut]) -> Result:
    """Writes the part of an ONNX model between the tensors `inputs` and `outputs`, to `result.onnx`."""
    return run_on_sources("cut", {"artifact": model, **options})


def doctor(model: _options.PathLike | None = None, **options: Unpack[_options.Doctor]) -> Result:
    """Checks the host, a `device` and a .pte. `result.ok` tells whether any of `result.findings` is a problem."""
    return run("doctor", {"artifact": model, **options})
