"""How a build's time and memory grow with ten times the samples, the nodes and the weights."""

from statistics import median

from cost import Cost
from tools import HEXCAST, UNCHECKED, Job, quantize_and_compile

from .setup import HERE, Case, Setup, run_script, say
from .table import Table, median_and_spread, rounded

# The most that memory may grow. With the samples it is flat, but for the list of their paths.
MEMORY_LIMITS = {"samples": 1.1, "nodes": 10, "weights": 10}


def cost_of(case: Case, setup: Setup) -> Cost:
    job = Job(case.model, case.folder / "calibration.txt", "16a8w")
    return quantize_and_compile([HEXCAST], job, setup.empty_folder("growth"), UNCHECKED)


def own_seconds(costs: list[Cost]) -> list[float]:
    return [cost.seconds - cost.worker_seconds for cost in costs]


def peak(costs: list[Cost]) -> float:
    return max(cost.megabytes for cost in costs)


def measure_all(setup: Setup) -> Table:
    folder = setup.work / "growth"
    if not (folder / "weights_10" / "evaluation.txt").exists():
        run_script(HERE / "growth_models.py", folder)
    table = Table("Growth", ["Ten times the", "hexcast's own, s", "Qualcomm's, s", "Peak of both, MB"])
    for grown, memory_limit in MEMORY_LIMITS.items():
        say(f"building with more {grown}")
        small, large = [], []
        # In turn, so that a drift in the machine's speed falls on both.
        for _ in range(setup.runs):
            small.append(cost_of(Case(folder / f"{grown}_1"), setup))
            large.append(cost_of(Case(folder / f"{grown}_10"), setup))
        own = " to ".join(median_and_spread(own_seconds(each)) for each in (small, large))
        worker = " to ".join(rounded(median(cost.worker_seconds for cost in each)) for each in (small, large))
        table.rows.append([grown, own, worker, f"{rounded(peak(small))} to {rounded(peak(large))}"])
        table.target(f"Own time, with the {grown}", median(own_seconds(large)) / median(own_seconds(small)), most=10)
        table.target(f"Memory, with the {grown}", peak(large) / peak(small), most=memory_limit)
    return table
