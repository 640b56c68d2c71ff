"""Installs the peers' programs from conda-forge, with all that they need: install_programs.py PREFIX."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

# ExecuTorch's `compile` calls Graphviz.
PACKAGES = ["llama.cpp ==9222 cpu_*", "graphviz"]


async def fetch(prefix: Path) -> None:
    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, execute_link_scripts=True, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1])))
    # py-rattler's threads can abort the process while Python shuts down.
    os._exit(0)
