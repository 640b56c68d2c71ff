"""Runs hexcast and its peers in turn, and prints Markdown tables. Exits with 1 if an answer is wrong."""

import argparse
import os
import sys
from pathlib import Path

from . import builds, decoder, default_builds, engine, gemm, graphs, growth
from .setup import Setup

PARTS = {
    "default": default_builds.measure_all,
    "builds": builds.measure_all,
    "engine": engine.measure_all,
    "gemm": gemm.measure_all,
    "decoder": decoder.measure_all,
    "graphs": graphs.measure_all,
    "growth": growth.measure_all,
}


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="speed", description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the models and the results")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data", type=Path, help="photos and sentences, as zoo_samples.py says; else noise is used")
    parser.add_argument("--runs", type=int, default=3, help="of each tool on each job")
    parser.add_argument("--threads", type=int, default=len(cores), choices=range(1, len(cores) + 1), metavar="N")
    parser.add_argument("--baseline", type=Path, help="another hexcast program, to compare builds and graphs with")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    # Every child inherits both.
    os.sched_setaffinity(0, cores[: options.threads])
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    setup = Setup(
        work=options.work.resolve(),
        data=options.data and options.data.resolve(),
        baseline=options.baseline and options.baseline.resolve(),
        runs=options.runs,
        threads=options.threads,
    )
    inputs = "real samples" if setup.data else "noise"
    print(f"{processor()}, {setup.threads} threads, {setup.runs} runs, {inputs}\n", flush=True)
    wrong_answers = []
    for part in options.parts:
        table = PARTS[part](setup)
        print(table.markdown(), flush=True)
        wrong_answers += table.wrong_answers
    if wrong_answers:
        sys.exit("Wrong answers:\n" + "\n".join(wrong_answers))


if __name__ == "__main__":
    main()
