"""Starts the native program."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "hexcast"
    os.execv(program, ["hexcast", *sys.argv[1:]])


if __name__ == "__main__":
    main()
