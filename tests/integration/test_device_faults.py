"""A fault of adb or of the runner ends the command, in the child's own words, and leaves no outputs.

A stand-in that stalls does so for longer than the harness waits, so a hang fails its test.
"""

import signal
import subprocess
import time

import pytest
from harness import failure, hexcast, start
from phones import RUNNER


@pytest.fixture
def words(phone, mixed, tmp_path):
    case, pte = mixed
    return ["execute", "-a", pte, "-i", case.list, "-o", tmp_path / "out", *phone.flags]


def run_once_before(words, tmp_path):
    hexcast(*words)
    (tmp_path / "out").rename(tmp_path / "earlier")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("any:unauthorized", "device unauthorized"),
        ("any:unauthorized", "allow USB debugging"),
        ("any:offline", "device offline; connect"),
        ("any:absent", "'phone' not found; use a serial"),
        ("any:dies", "adb died (Segmentation fault)"),
        ("any:stalls", "no progress for 1 s"),
        ("any:trickles", "no progress for 1 s"),
        ("any:floods", "flooded"),
        ("push:full", "No space left on device; free"),
        ("push:stalls", "adb push made no progress"),
        ("push:vanishes", "arrived incomplete"),
        ("run:unplugged", "closed; check the cable"),
        ("run:vanishes", "lost the connection"),
        ("run:stalls", "hexcast-run made no progress"),
        ("pull:offline", "adb pull ended with status 1: adb: device offline"),
        ("pull:vanishes", "did not write all of output_0_0.raw"),
    ],
)
@pytest.mark.slow
def test_a_fault_of_adb(phone, words, tmp_path, monkeypatch, fault, message):
    stalls = fault.endswith(("stalls", "trickles"))
    if fault == "push:stalls":
        # A push gets more time for more bytes, so the libraries go there first.
        run_once_before(words, tmp_path)
        next(phone.storage.glob("inputs-*/input_list.txt")).unlink()
    monkeypatch.setenv("FAULT", fault)
    assert message in failure(*words, *(["--timeout", 1 if fault.startswith("any") else 3] if stalls else []))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'it went wrong' >&2; exit 7", "hexcast-run ended with status 7: it went wrong"),
        ("kill -SEGV $$", "hexcast-run died (Segmentation fault)"),
        ("echo loading; sleep 600", "made no progress for 3 s, and was stopped (--timeout sets that limit): loading"),
        ("exec yes", "flooded"),
        ("exec yes step", "flooded"),
        ("exit 0", "did not write all of output_0_0.raw"),
        ("echo 'Failed to create device. Error 14001'; exit 1", "14001 means that the NPU's own library did not load"),
        ('echo "Can\'t create context from binary. Error 5000."; exit 1', "older than the compiler"),
        (f'{RUNNER} "$@" --seed=x', "--seed"),
    ],
)
@pytest.mark.slow
def test_a_fault_of_the_runner_never_gives_an_earlier_runs_outputs(phone, words, tmp_path, script, message):
    run_once_before(words, tmp_path)
    phone.wrap(phone.runner, before=script + "; exit")
    assert message in failure(*words, *(["--timeout", 3] if "sleep" in script else []))
    assert not (tmp_path / "out").exists() and not list(phone.storage.glob("run-*"))


def test_adbs_server_may_outlive_it(words, monkeypatch):
    monkeypatch.setenv("FAULT", "any:leaves_a_server")
    assert len(hexcast(*words, "--timeout", 15)["outputs"]) == 6


def test_ctrl_c_stops_the_runner(phone, words):
    started = phone.folder / "started"
    phone.wrap(phone.runner, before=f"echo $$ > {started}.tmp; mv {started}.tmp {started}; exec sleep 600")
    process = start(*words)
    while process.poll() is None and not started.exists():
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    state = subprocess.run(["cat", f"/proc/{int(started.read_text())}/stat"], capture_output=True, text=True).stdout
    assert state == "" or ") Z" in state
