"""Install exactly the listed conda-forge packages into a prefix: fetch_deps.py LIST PREFIX."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import Gateway, MatchSpec, install


async def fetch(pins: list[str], prefix: Path) -> None:
    specs = [MatchSpec(pin) for pin in pins]
    found = await Gateway().query(["conda-forge"], ["linux-64"], specs, recursive=False)
    # A build can be listed twice, as .conda and as .tar.bz2.
    records = {record.name.normalized: record for listing in found for record in listing}
    missing = [pin for pin in pins if pin.split()[0] not in records]
    if missing:
        sys.exit(f"conda-forge does not list: {', '.join(missing)}")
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
