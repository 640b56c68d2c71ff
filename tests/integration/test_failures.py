"""Nothing hangs, and nothing is left behind."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import CHIP, PROGRAM, ROOT, failure, run, start

MODEL = ROOT / "examples" / "shapes" / "shapes.pt2"


def compile_words(out):
    return ["compile", "-a", MODEL, "-m", CHIP, "-o", out]


def with_worker(folder, script):
    """An environment in which a shell script stands in for the worker."""
    worker = folder / "worker"
    worker.write_text(f"#!/bin/sh\n{script}\n")
    worker.chmod(0o755)
    return os.environ | {"HEXCAST_WORKER": str(worker)}


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("kill -SEGV $$", "crashed (Segmentation fault)"),
        ("kill -KILL $$", "memory"),
        ("echo out of luck >&2; exit 3", "out of luck"),
        ("exec sleep 600", "--timeout"),
    ],
)
def test_a_worker_that_dies_or_hangs_gives_one_message(tmp_path, script, words):
    out = tmp_path / "out"
    assert words in failure(*compile_words(out), "--timeout", 1, env=with_worker(tmp_path, script))
    assert not out.exists()


def test_a_library_that_is_missing_or_damaged_is_named(tmp_path):
    assert "libQnnHtp.so is not in" in failure(*compile_words(tmp_path), "--qnn", tmp_path)
    assert "QNN_SDK_ROOT" in failure(*compile_words(tmp_path), env=os.environ | {"QNN_SDK_ROOT": str(tmp_path)})
    (tmp_path / "libQnnHtp.so").write_text("not a library")
    assert "cannot load Qualcomm's library" in failure(*compile_words(tmp_path), "--qnn", tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_child_and_no_file(tmp_path, number):
    out, pid = tmp_path / "out", tmp_path / "pid"
    environment = with_worker(tmp_path, f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600")
    process = start(*compile_words(out), env=environment)
    while not pid.exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)
    assert process.wait(60) == -number
    assert not Path("/proc", pid.read_text().strip()).exists()
    assert not out.exists()


def test_an_output_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert "file" in failure(*compile_words(tmp_path / "file" / "out"))


@pytest.mark.parametrize(
    "words",
    [[], ["compile"], ["compile", "-a", MODEL], ["quantize", "-a", MODEL, "-i", "x", "-c", "7a7w"], ["inspect", "-x"]],
)
def test_wrong_usage_has_status_2(words):
    assert failure(*words, status=2)


@pytest.mark.parametrize(
    ("words", "suggestion"),
    [
        (["compile", "-a", MODEL, "-m", "SM8570"], "SM8750"),
        (["quantize", "-a", MODEL, "-i", "x", "-c", "16w8a"], "16a8w"),
        (["compile", "--artifcat", MODEL], "--artifact"),
        (["compare", "-i", "x", "--per-layers"], "--per_layer"),
        (["llm", "run", "--promt=x"], "--prompt"),
        (["biuld"], "build"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(words, suggestion):
    assert suggestion in run(*words).stderr.partition("(did you mean ")[2].partition("?)")[0]


def test_a_full_disk_keeps_the_earlier_files(tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert run(*compile_words(tmp_path)).returncode == 0
    before = contents()
    message = failure(
        *compile_words(tmp_path), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
    )
    assert "cannot write" in message and "shapes.pte" in message and contents() == before


@pytest.mark.slow
def test_runs_into_one_folder_and_kills_leave_only_whole_files(tmp_path):
    def quantize(scheme):
        words = ["quantize", "-a", MODEL, "-i", MODEL.with_name("calibration.txt"), "-c", scheme, "-o", tmp_path]
        return start(*words, stdout=subprocess.DEVNULL)

    file, whole = tmp_path / "shapes_quantized.pt2", []
    for scheme in ("8a8w", "16a8w"):
        assert quantize(scheme).wait() == 0
        whole.append(file.read_bytes())
    for delay in range(0, 60, 2):
        spared, killed = quantize("8a8w"), quantize("16a8w")
        time.sleep(delay / 1000)
        killed.kill()
        killed.wait()
        assert file.read_bytes() in whole
        assert spared.wait() == 0 and file.read_bytes() in whole


@pytest.mark.parametrize(("no_color", "label"), [("", b"\x1b[1;31merror:"), ("1", b"error: ")])
def test_no_color_turns_colour_off(no_color, label):
    reader, terminal = os.openpty()
    subprocess.run([PROGRAM, "inspect", "gone.pt2"], stderr=terminal, env=os.environ | {"NO_COLOR": no_color})
    assert os.read(reader, 100).startswith(label)
    os.close(reader)
    os.close(terminal)


def test_an_error_is_json_too():
    assert "gone.pt2" in json.loads(run("inspect", "gone.pt2", "--json").stdout)["error"]


def test_qualcomms_output_shows_only_with_verbose(tmp_path):
    assert run(*compile_words(tmp_path)).stderr == ""
    assert run(*compile_words(tmp_path), "--verbose").stderr != ""


@pytest.mark.parametrize("command", ["build", "quantize", "compile", "execute", "compare", "inspect"])
def test_help_has_an_example(command):
    assert f"  hexcast {command} " in run(command, "--help").stdout
