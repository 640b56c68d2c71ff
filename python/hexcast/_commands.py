"""The commands for a model of your own."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from . import _options
from ._reference import reference_of
from ._result import Result
from ._run import Metric, run
from ._staging import Model, Samples, SampleStream, export, is_path, save_model


def program_of(model: Model, samples: SampleStream | None) -> Any:
    """The ExportedProgram of a model in memory; else None."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    if isinstance(model, torch.nn.Module):
        return export(model, samples)
    return model if isinstance(model, torch.export.ExportedProgram) else None


def run_staged(
    command: str,
    models: Mapping[str, Model],
    samples: Mapping[str, Samples],
    options: Mapping[str, Any],
    metric: Metric | None = None,
    metric_drop: float | None = None,
) -> Result:
    """Models and samples are by their flags. Those in memory lie in a temporary folder while the command runs."""
    streams = {flag: SampleStream(each) for flag, each in samples.items() if each is not None}
    flags = dict(options)
    reference = None
    with TemporaryDirectory(prefix="hexcast-") as name, ExitStack() as stack:
        folder = Path(name)
        for flag, model in models.items():
            if model is None:
                continue
            program = program_of(model, streams.get("input_list"))
            stem = "model" if flag == "artifact" else flag
            flags[flag] = save_model(model if program is None else program, None, folder / f"{stem}.pt2")
            if program is not None and streams and flag in ("artifact", "float"):
                reference = stack.enter_context(reference_of(model, program))
        for flag, stream in streams.items():
            flags[flag] = stream.save(folder / flag)
        if (labels := flags.get("labels")) is not None and not is_path(labels):
            flags["labels"] = folder / "labels.txt"
            flags["labels"].write_text("".join(f"{int(label)}\n" for label in labels))
        return run(command, flags, metric, metric_drop, reference=reference)


def build(
    model: Model,
    samples: Samples,
    *,
    eval_list: Samples = None,
    metric: Metric | None = None,
    target_metric_drop: float | None = None,
    **options: Unpack[_options.Build],
) -> Result:
    """Quantizes a model, compiles it for the chip `soc`, and measures the result.

    `model` is a .pt2, an ExportedProgram, or an nn.Module, which is exported in eval mode on the first sample.
    `samples` and `eval_list` are an input list or a folder of photos; or an iterable, such as a DataLoader, of arrays
    or tensors, or of tuples or dicts of them. `metric(number, outputs)` scores one measured sample, higher for better;
    the scheme "auto" keeps the drop of its mean within `target_metric_drop`.

    A model that is written but not shown to be right raises AccuracyError, whose `result` has the figures.
    """
    lists = {"input_list": samples, "eval_list": eval_list}
    return run_staged("build", {"artifact": model}, lists, options, metric, target_metric_drop)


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
    lists = {"input_list": samples, "eval_list": eval_list}
    return run_staged("quantize", {"artifact": model}, lists, options, metric, target_metric_drop)


def compile(model: Model, **options: Unpack[_options.Compile]) -> Result:
    """Compiles a quantized model, or a float one in fp16, for the chip `soc`, to `result.pte`."""
    return run_staged("compile", {"artifact": model}, {}, options)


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
    return run_staged("compare", models, {"input_list": samples}, options, metric)


def inspect(model: Model, **options: Unpack[_options.Inspect]) -> Result:
    """Describes a model or a file. With `soc`, it lists the nodes that the chip's NPU cannot run."""
    return run_staged("inspect", {"artifact": model}, {}, options)
