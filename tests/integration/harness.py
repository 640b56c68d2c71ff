import copy
import importlib.util
import json
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.utils import _pytree as pytree

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("HEXCAST", str(ROOT / "build" / "bin" / "hexcast"))
QNN = Path(importlib.util.find_spec("onnxruntime_qnn").origin).parent
CHIP = "SM8750"
# The Python module, in the build folder.
PACKAGE = Path(PROGRAM).parents[1] / "package"


def run(*words, **options):
    return subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=300, **options)


def start(*words, **options):
    """A command that signals can end. A shell's background job would inherit an ignored SIGINT."""
    return subprocess.Popen(
        [PROGRAM, *map(str, words)], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    )


def hexcast(*words, status=0, **options):
    """The JSON result of a command that must succeed.

    With a status of 3, it must write a model that fails its check. With None, the check may end either way.
    """
    done = run(*words, "--json", **options)
    assert done.returncode in (0, 3), done.stderr
    result = json.loads(done.stdout)
    assert status in (None, done.returncode), result.get("check", {}).get("problems")
    return result


def failure(*words, status=1, **options):
    """The message of a command that must fail."""
    done = run(*words, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert done.stderr.count("error: ") == 1, done.stderr
    return done.stderr


def tensors_of(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def sqnr(expected, actual, expect_nan=False):
    """Of the worst output, over lists of each sample's outputs. Integers, infinities and NaN must be equal.

    A NaN in the reference fails the test, unless the test expects it.
    """
    worst = math.inf
    for wanted, found in zip(zip(*expected, strict=True), zip(*actual, strict=True), strict=True):
        assert [(each.dtype, each.shape) for each in found] == [(each.dtype, each.shape) for each in wanted]
        wanted, found = (torch.cat([each.flatten() for each in side]) for side in (wanted, found))
        assert expect_nan or not wanted.isnan().any(), "The reference has NaN."
        inexact = wanted.isfinite() & found.isfinite() & wanted.is_floating_point()
        same = (wanted == found) | (wanted.isnan() & found.isnan())
        if same.all():
            continue
        if not (same | inexact).all():
            return -math.inf
        signal, noise = wanted[inexact].double().norm(), (wanted[inexact].double() - found[inexact].double()).norm()
        worst = min(worst, float(20 * torch.log10(signal / noise)))
    return worst


class Lambda(nn.Module):
    """forward(*inputs) is body(self, *inputs); the parts become submodules or buffers."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            if isinstance(part, nn.Module):
                self.add_module(name, part)
            else:
                self.register_buffer(name, part)

    def forward(self, *inputs):
        return self.body(self, *inputs)


def function(body):
    return Lambda(lambda _, *inputs: body(*inputs))


def run_in_pytorch(path, samples):
    import torch.ao.quantization.fx._decomposed  # noqa: F401 (registers the quantize operators)

    module = torch.export.load(path).module()
    with torch.no_grad():
        return [[each.clone() for each in tensors_of(module(*copy.deepcopy(sample)))] for sample in samples]


@dataclass
class Case:
    """A saved model, with its samples in an input list."""

    folder: Path
    samples: list

    @classmethod
    def export(cls, folder, module, samples, core_aten=False, **options):
        program = torch.export.export(copy.deepcopy(module).eval(), copy.deepcopy(samples[0]), **options)
        return cls.save(folder, program.run_decompositions() if core_aten else program, samples)

    @classmethod
    def save(cls, folder, program, samples):
        folder.mkdir(exist_ok=True)
        case = cls(folder, samples)
        torch.export.save(program, case.model)
        lines = []
        for number, sample in enumerate(samples):
            paths = []
            for index, tensor in enumerate(tensors_of(sample)):
                paths.append(str(folder / f"input_{number}_{index}.pt"))
                torch.save(tensor, paths[-1])
            lines.append(" ".join(paths) + "\n")
        case.list.write_text("".join(lines))
        return case

    @property
    def model(self):
        return self.folder / "model.pt2"

    @property
    def list(self):
        return self.folder / "samples.txt"

    def expected(self):
        return run_in_pytorch(self.model, self.samples)

    def execute(self, path=None):
        out = Path(tempfile.mkdtemp(dir=self.folder))
        hexcast("execute", "-a", path or self.model, "-i", self.list, "-o", out)
        count = len(list(out.glob("output_0_*.pt")))
        return [[torch.load(out / f"output_{n}_{i}.pt") for i in range(count)] for n in range(len(self.samples))]

    def quantize(self, scheme, *flags, status=0):
        words = ["-a", self.model, "-i", self.list, "-c", scheme, "-o", self.folder / scheme]
        hexcast("quantize", *words, *flags, status=status)
        return self.folder / scheme / "model_quantized.pt2"

    def compile(self, scheme="fp16", *flags, chip=CHIP):
        source = self.model if scheme == "fp16" else self.quantize(scheme, "-m", chip)
        hexcast("compile", "-a", source, "-m", chip, "-o", self.folder / scheme, *flags)
        return self.folder / scheme / f"{source.stem}.pte"


def executorch_environment():
    """ExecuTorch opens Qualcomm's libraries by bare name, and downloads an SDK unless it is told of one."""
    sdk = Path(sys.prefix) / "qnn-sdk"
    link = sdk / "lib" / "x86_64-linux-clang"
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(QNN)
    return os.environ | {"LD_LIBRARY_PATH": str(QNN), "QNN_SDK_ROOT": str(sdk)}


class StockRuntime:
    """ExecuTorch in a process of its own, as the loader's path must be set before Python starts."""

    def __init__(self):
        self.process = None

    def ask(self, name, *arguments):
        if self.process is None or self.process.poll() is not None:
            command = [sys.executable, Path(__file__).with_name("stock_executorch.py")]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(command, env=executorch_environment(), **pipes)
        pickle.dump((name, arguments), self.process.stdin)
        self.process.stdin.flush()
        result, error = pickle.load(self.process.stdout)
        assert error is None, error
        return result

    def run(self, pte, samples, method="forward"):
        return self.ask("run", pte, [tensors_of(sample) for sample in samples], method)

    def cpu_kernels(self, pte):
        return self.ask("cpu_kernels", pte)

    def cli(self, *words):
        return self.ask("cli", *map(str, words))

    def close(self):
        if self.process is not None:
            self.process.stdin.close()
            self.process.wait()
