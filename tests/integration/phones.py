"""Two ways to have a device: a stand-in adb, and a real adb and adbd. Either way, the emulator is its NPU."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from confined_adbd import SERIAL
from harness import PROGRAM, QNN

HERE = Path(__file__).parent
RUNNER = Path(PROGRAM).with_name("hexcast-run")
ADB_PACKAGES = Path(PROGRAM).parents[1] / "adb"


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class StandInPhone:
    """It claims to be an Android phone, and its SDK holds the emulator under the names of Android's libraries."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.sdk = folder / "sdk"
        self.storage = folder / "it's $(a) phone"
        self.log = folder / "adb.log"
        write_script(folder / "bin" / "adb", f'exec {sys.executable} -S {HERE / "stand_in_adb.py"} "$@"')
        self.claim("SM8750")
        self.runner = self.wrap(folder / "hexcast-run")
        for name in ("libQnnHtp.so", "libQnnSystem.so"):
            self.sdk_file(f"lib/aarch64-android/{name}").symlink_to(QNN / name)
        for arch in (75, 79, 81):
            self.sdk_file(f"lib/aarch64-android/libQnnHtpV{arch}Stub.so").write_text("stub")
            self.sdk_file(f"lib/hexagon-v{arch}/unsigned/libQnnHtpV{arch}Skel.so").write_text("skeleton")
        self.sdk_file("sdk.yaml").write_text("product: QAIRT\nversion: 2.51.0\n")
        monkeypatch.setenv("PHONE_PATH", f"{folder / 'phone_bin'}:{os.environ['PATH']}")
        monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
        monkeypatch.setenv("ADB_LOG", str(self.log))
        monkeypatch.delenv("QNN_SDK_ROOT", raising=False)

    def sdk_file(self, name):
        (self.sdk / name).parent.mkdir(parents=True, exist_ok=True)
        return self.sdk / name

    def claim(self, chip, abi="arm64-v8a", machine="aarch64"):
        write_script(self.folder / "phone_bin" / "uname", f"echo {machine}")
        write_script(self.folder / "phone_bin" / "getprop", f'[ "$1" = ro.soc.model ] && echo {chip} || echo {abi}')

    @staticmethod
    def wrap(path, before="", program=RUNNER):
        """The emulator needs the wheel's C++ runtime, which no SDK for Android has."""
        return write_script(path, f'{before}\nLD_LIBRARY_PATH="$LD_LIBRARY_PATH:{QNN}.libs" exec {program} "$@"')

    @property
    def reach(self):
        return ["-s", "phone", "--qnn", self.sdk, "--device_folder", self.storage]

    @property
    def flags(self):
        return [*self.reach, "--runner", self.runner]

    def with_executorch(self):
        """The flags for a build folder whose runners are stand-ins."""
        build = self.folder / "build-android"
        write_script(build / "backends/qualcomm/libqnn_executorch_backend.so", "")
        for name in ("executor_runner/qnn_executor_runner", "oss_scripts/llama/qnn_llama_runner"):
            program = shlex.join([sys.executable, str(HERE / "stand_in_runners.py"), str(RUNNER), Path(name).name])
            self.wrap(build / "examples/qualcomm" / name, program=program)
        return [*self.reach, "-b", build]

    def take_calls(self):
        calls = [json.loads(line) for line in self.log.read_text().splitlines()]
        self.log.unlink()
        return calls

    def take_pushed(self):
        pushes = [call[call.index("push") + 1 : -1] for call in self.take_calls() if "push" in call]
        return {Path(file).name for files in pushes for file in files}


class RealAdbd:
    """hexcast runs in the same namespaces as the daemon, as nothing outside them can reach it."""

    def __init__(self, folder):
        if not (ADB_PACKAGES / "ready").exists():
            pytest.skip(f"adb and adbd are not in {ADB_PACKAGES}; `make test` fetches them on Debian 12")
        programs = [ADB_PACKAGES / "usr/lib/android-sdk/platform-tools" / name for name in ("adb", "adbd")]
        libraries = ADB_PACKAGES / "usr/lib/x86_64-linux-gnu"
        for program in programs:
            path = f"{libraries}:{libraries}/android"
            write_script(folder / "bin" / program.name, f'LD_LIBRARY_PATH={path} exec {program} "$@"')
        environment = {"PATH": f"{folder / 'bin'}:/usr/bin:/bin", "HOME": str(folder)}
        environment |= {"ADB_EMU": "0", "ADB_MDNS": "0", "ADB_USB": "0"}
        namespaces = ["unshare", "--net", "--pid", "--fork", "--kill-child"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(
            [*namespaces, sys.executable, HERE / "confined_adbd.py"], env=environment, **pipes
        )
        if self.process.stdout.readline() != "confined\n":
            pytest.skip(f"adbd is an open root shell, and cannot be confined here: {self.process.stderr.read()}")
        self.storage = folder / "it's $(a) phone"
        self.flags = ["-s", SERIAL, "--device_folder", self.storage]

    def run(self, *words):
        print(json.dumps([PROGRAM, *map(str, words)]), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, self.process.stderr.read()
        return subprocess.CompletedProcess(words, *json.loads(reply))

    def hexcast(self, *words):
        done = self.run(*words, *self.flags, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def close(self):
        self.process.kill()
        self.process.wait()
