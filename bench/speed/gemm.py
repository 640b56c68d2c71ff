"""A large float matrix product, against the multiply-adds that the processor can do at all."""

import json
import os
from statistics import median

from cost import measure
from tools import HEXCAST

from .engine import FLOOR_DB
from .setup import Setup, say
from .table import Table, median_and_spread

SIZES = [1024, 2048, 4096]


def measure_all(setup: Setup) -> Table:
    say("multiplying matrices")
    table = Table("Float GEMM", ["Size", "Instructions", "hexcast, GFLOP/s", "Peak, GFLOP/s", "Share", "SQNR, dB"])
    shares = []
    for size in SIZES:
        folder, results = setup.empty_folder("gemm"), []
        for _ in range(setup.runs):
            measure([HEXCAST.with_name("hexcast-time-gemm"), size], os.environ, folder, poll=False)
            results.append(json.loads((folder / "output.txt").read_text()))
        ours, peak = ([median(result[key]) for result in results] for key in ("gemm", "peak"))
        shares.append(100 * median(ours) / median(peak))
        sqnr = min(result["sqnr_db"] for result in results)
        rates = [median_and_spread(ours), median_and_spread(peak)]
        table.rows.append([str(size), results[0]["instruction_set"], *rates, f"{shares[-1]:.0f}%", f"{sqnr:.0f}"])
        table.check(sqnr >= FLOOR_DB, f"{sqnr:.1f} dB at size {size}")
    table.target("Least share of the peak, in percent", min(shares), least=85)
    return table
