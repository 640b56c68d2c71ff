"""Starts the native program."""

import os
import sys
from pathlib import Path

from ._environment import installed_paths


def main() -> None:
    program = Path(__file__).parent / "bin" / "hexcast"
    wheel, python = installed_paths()
    environment = os.environ | {"HEXCAST_PYTHON": python} | ({"HEXCAST_QNN_WHEEL": wheel} if wheel else {})
    os.execve(program, ["hexcast", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
