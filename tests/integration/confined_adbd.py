"""Runs a real adbd and adb, and then the commands that come as JSON lines on standard input.

adbd is a root shell without authentication, on all interfaces and on vsock. So this must be the first process of new
network and process namespaces, and it refuses vsock to itself and to all its children before it starts anything.
"""

import ctypes
import errno
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time

PORT = 5555
SERIAL = f"127.0.0.1:{PORT}"


def refuse_vsock():
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    x86_64, socket_call, allow, refuse = 0xC000003E, 41, 0x7FFF0000, 0x50000 | errno.EACCES
    steps = [
        (load, 0, 0, 4),
        (jump_if_equal, 0, 4, x86_64),
        (load, 0, 0, 0),
        (jump_if_equal, 0, 3, socket_call),
        (load, 0, 0, 16),
        (jump_if_equal, 0, 1, socket.AF_VSOCK),
        (give, 0, 0, refuse),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    no_new_privileges, set_seccomp, by_filter = 38, 22, 2
    if prctl(no_new_privileges, 1, 0, 0, 0) != 0 or prctl(set_seccomp, by_filter, program, 0, 0) != 0:
        sys.exit("seccomp filters are not allowed here")
    try:
        socket.socket(socket.AF_VSOCK).close()
    except PermissionError:
        return
    sys.exit("the seccomp filter does not refuse vsock")


def confine():
    if os.getpid() != 1:
        sys.exit("this is no new process namespace")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("the network namespace has other interfaces than the loopback")
    refuse_vsock()
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def connect():
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    daemon = subprocess.Popen(["adbd"], env=os.environ | {"ADBD_PORT": str(PORT)}, **quiet)
    for _ in range(100):
        subprocess.run(["adb", "connect", SERIAL], timeout=30, **quiet)
        if subprocess.run(["adb", "-s", SERIAL, "shell", "true"], timeout=30, **quiet).returncode == 0:
            return daemon
        time.sleep(0.1)
    raise RuntimeError("adbd does not answer")


def main():
    confine()
    print("confined", flush=True)
    connect()
    for line in sys.stdin:
        done = subprocess.run(json.loads(line), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
        print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)


if __name__ == "__main__":
    main()
