"""Nothing hangs, and nothing is left behind."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import CHIP, PROGRAM, ROOT, failure, run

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
    process = subprocess.Popen(
        [PROGRAM, *compile_words(out)], env=environment, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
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


def test_an_error_is_json_too():
    assert "gone.pt2" in json.loads(run("inspect", "gone.pt2", "--json").stdout)["error"]


def test_qualcomms_output_shows_only_with_verbose(tmp_path):
    assert run(*compile_words(tmp_path)).stderr == ""
    assert run(*compile_words(tmp_path), "--verbose").stderr != ""


@pytest.mark.parametrize("command", ["build", "quantize", "compile", "execute", "compare", "inspect"])
def test_help_has_an_example(command):
    assert f"  hexcast {command} " in run(command, "--help").stdout
