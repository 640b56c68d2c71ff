"""What is installed, and the texts that the program makes about itself."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import CHIP, PROGRAM, QNN, ROOT, run

BUILD = Path(PROGRAM).parents[1]


def test_the_example_builds_against_the_installed_library(tmp_path):
    def call(*words, **options):
        done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    cmake, shapes = ROOT / ".venv/bin/cmake", ROOT / "examples/shapes"
    call(cmake, "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    call(cmake, "-S", ROOT / "examples/library", "-B", "example", f"-DCMAKE_PREFIX_PATH={prefix}")
    call(cmake, "--build", "example")
    assert str(BUILD) not in call("ldd", "example/to_npu", prefix / "bin/hexcast")
    environment = os.environ | {"HEXCAST_QNN_WHEEL": str(QNN)}
    output = call("example/to_npu", shapes / "shapes.pt2", shapes / "calibration.txt", CHIP, env=environment)
    assert float(re.search(r"float_vs_compiled (\S+) dB", output)[1]) > 25
    assert {"miniz", "libpng", "libjpeg-turbo", "fmt"} <= {
        each.name for each in prefix.glob("share/hexcast/licenses/*")
    }


def test_the_version_has_the_sdks(tmp_path):
    assert re.fullmatch(r"hexcast [\d.]+\nQNN SDK 2\.[\d.]+\n", run("--version").stdout)
    without = run("--version", env=os.environ | {"QNN_SDK_ROOT": str(tmp_path)})
    assert without.returncode == 0 and "QNN SDK not found" in without.stdout


def test_the_reference_and_the_stubs_are_current():
    assert (ROOT / "docs/reference.md").read_text() == run("--reference").stdout, "run `make reference`"
    assert (ROOT / "python/hexcast/_options.py").read_text() == run("--stubs").stdout, "run `make reference`"


def test_messages_name_only_options_that_exist():
    sources = "".join(file.read_text() for file in ROOT.glob("src/**/*.cc"))
    known = {*re.findall(r"`--(\w+)`", run("--reference").stdout), "decoder_model"}
    named = set(re.findall(r'spelled\("(\w+)"', sources))
    assert len(named) > 40 and named <= known


def test_dump_ir_shows_the_graph_after_each_pass(tmp_path):
    done = run("compile", "-a", ROOT / "examples/shapes/shapes.pt2", "-m", CHIP, "-o", tmp_path, "--dump_ir")
    graphs = dict(re.findall(r"^== after (\w+)\n([^\0]*?)\n\n", done.stderr, re.MULTILINE))
    assert done.returncode == 0 and {"fuse_norms", "choose_layouts", "fit_constants_to_fp16"} <= set(graphs)
    assert all("conv" in graph for graph in graphs.values())
    pte, samples = tmp_path / "shapes.pte", ROOT / "examples/shapes/evaluation.txt"
    for words in (["inspect", pte], ["execute", "-a", pte, "-i", samples, "-o", tmp_path / "outputs"]):
        refused = run(*words, "--dump_ir")
        assert refused.returncode == 2 and "--dump_ir has no effect" in refused.stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("qu", ["quantize"]),
        ("llm e", ["eval"]),
        ("build -a x --per_l", ["--per_layer"]),
        ("llm build --kv_b", ["--kv_bits"]),
        ("compile -m SM875", ["SM8750"]),
        ("quantize -c 16a4", ["16a4w", "16a4w_block"]),
        ("build -a ''", []),
    ],
)
def test_bash_completes(typed, offered):
    script = run("--completion", "bash").stdout
    script += (
        f'COMP_WORDS=(hexcast {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _hexcast; echo "${{COMPREPLY[@]}}"'
    )
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.split() == offered
