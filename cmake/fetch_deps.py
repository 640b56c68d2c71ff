"""Install exactly the listed conda-forge packages into a prefix: fetch_deps.py LIST PREFIX."""

import asyncio
import os
import platform
import shutil
import sys
from pathlib import Path

from rattler import Gateway, MatchSpec, RepoDataRecord, install


async def find(gateway: Gateway, pin: str) -> RepoDataRecord | None:
    name, version, build, *marks = pin.split()
    is_for_arm = platform.machine() == "aarch64" and "headers" not in marks
    spec = MatchSpec(f"{name} {version}" if is_for_arm else f"{name} {version} {build}")
    found = await gateway.query(
        ["conda-forge"], ["linux-aarch64" if is_for_arm else "linux-64"], [spec], recursive=False
    )
    return max(
        (record for listing in found for record in listing), key=lambda record: record.build_number, default=None
    )


async def fetch(pins: list[str], prefix: Path) -> None:
    gateway = Gateway()
    found = {pin.split()[0]: await find(gateway, pin) for pin in pins}
    records = {name: record for name, record in found.items() if record is not None}
    if missing := [name for name in found if name not in records]:
        sys.exit(
            f"conda-forge lacks the pinned version of {', '.join(missing)} for {platform.machine()}; put all libraries "
            "of cmake/deps.txt into one prefix, and pass -DHEXCAST_DEPS=PREFIX -DHEXCAST_FETCH_DEPS=OFF to CMake"
        )
    cache = prefix / "packages"
    await install(list(records.values()), prefix, cache_dir=cache, show_progress=False)
    for name, record in records.items():
        notices = cache / f"{name}-{record.version}-{record.build}" / "info" / "licenses"
        # A package that was installed before is not unpacked again.
        if notices.exists():
            shutil.copytree(notices, prefix / "licenses" / name, dirs_exist_ok=True)


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    asyncio.run(fetch([line for line in lines if line and not line.startswith("#")], Path(sys.argv[2])))
    # py-rattler's threads can abort the process while Python shuts down.
    os._exit(0)
