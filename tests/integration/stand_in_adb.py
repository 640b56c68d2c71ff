"""An adb whose device is this machine. FAULT, as in "push:full", says at which step it fails, and how."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

REFUSALS = {
    "unauthorized": "adb: device unauthorized.\nThis adb server's $ADB_VENDOR_KEYS is not set\n"
    "Try 'adb kill-server' if that seems wrong.\nOtherwise check for a confirmation dialog on your device.",
    "offline": "adb: device offline",
    "absent": "adb: device 'phone' not found",
    "full": "adb: error: failed to copy 'a' to 'b': remote write failed: No space left on device",
    "unplugged": "error: closed",
}


def misbehave(fault):
    if fault in REFUSALS:
        sys.exit(REFUSALS[fault])
    if fault == "dies":
        os.kill(os.getpid(), signal.SIGSEGV)
    if fault == "stalls":
        # The child holds the pipes too.
        subprocess.run(["sleep", "600"])
    while fault == "floods":
        sys.stdout.write("x" * 100_000)
    while fault == "trickles":
        print("* daemon starting", flush=True)
        time.sleep(0.1)
    if fault == "vanishes":
        sys.exit(0)
    if fault == "leaves_a_server":
        subprocess.Popen(["sleep", "20"], start_new_session=True)


def main():
    words = sys.argv[1:]
    with open(os.environ["ADB_LOG"], "a") as log:
        print(json.dumps(words), file=log)
    while words[0] in ("-H", "-s"):
        words = words[2:]
    command, *arguments = words
    step, _, fault = os.environ.get("FAULT", "").partition(":")
    if step in ("any", "run" if "--model_path" in " ".join(arguments) else command):
        misbehave(fault)

    if command == "devices":
        print("List of devices attached\nphone\tdevice\n")
    elif command == "shell":
        os.environ["PATH"] = os.environ["PHONE_PATH"]
        os.execv("/bin/sh", ["sh", "-c", " ".join(arguments)])
    elif command == "push":
        for source in arguments[:-1]:
            shutil.copy(source, arguments[-1])
    else:
        shutil.copytree(*arguments)


main()
