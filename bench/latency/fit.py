"""Fits the parameters of src/hexcast/latency, and predicts with them as hexcast does."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy
from scipy.optimize import least_squares

PRECISIONS = {"8": 1.0, "16": 2.0, "fp16": 4.0}
# Rough milliseconds for a unit of work at 8 bits. A rate that no graph shows stays near its guess.
COMPUTING = {
    "product": 5e-11,
    "attention": 1e-10,
    "matrix": 5e-4,
    "depthwise": 1e-9,
    "softmax": 5e-8,
    "norm": 5e-8,
    "function": 2e-8,
    "elementwise": 5e-9,
    "reduction": 1e-8,
}
MOVING = {
    "node": 5e-4,
    "conversion": 2e-8,
    "transpose": 2e-8,
    "copy": 1e-8,
    "weights": 2e-8,
    "spill": 2e-8,
    "ports": 2e-8,
}
GUESSES = MOVING | {f"{kind}_{name}": COMPUTING[kind] * cost for kind in COMPUTING for name, cost in PRECISIONS.items()}
VECTOR_WORK = ("elementwise", "function", "norm")
# The cost of a call, the factor on the estimate, and the time for a megabyte at a phone's 60 GB/s.
GUESSED_CHIP = (0.15, 0.7, 0.016)
# The typical error in logarithms, beyond which a row counts less.
TYPICAL_ERROR = 0.1


@dataclass(frozen=True)
class Graph:
    architecture: str
    basis: Any


@dataclass(frozen=True)
class Row:
    """A measurement, with the basis of hexcast's prediction for the same model."""

    model: str
    architecture: str
    scheme: str
    chip: str
    measured_ms: float
    basis: Any


@dataclass
class Load:
    """What a graph asks of any chip. The time is that of the reference chip."""

    calls: float
    computing_ms: float
    megabytes: float


@dataclass
class ChipRates:
    call_ms: float
    compute_factor: float
    ms_per_megabyte: float

    def predict(self, load: Load) -> Any:
        moving_ms = self.ms_per_megabyte * load.megabytes
        return self.call_ms * load.calls + numpy.maximum(self.compute_factor * load.computing_ms, moving_ms)


def load_of(basis: Any, work_rates: dict[str, float], has_estimate: bool) -> Load:
    work = basis["work"]
    times = {kind: amount * work_rates[kind] for kind, amount in work.items()}
    counted_ms = sum(times.values())
    vector_share = sum(time for kind, time in times.items() if kind.startswith(VECTOR_WORK)) / counted_ms
    by_precision = {name: sum(time for kind, time in times.items() if kind.endswith(f"_{name}")) for name in PRECISIONS}
    fp16_share = by_precision["fp16"] / sum(by_precision.values())
    after_overlap = 1 - fp16_share * min(vector_share, 1 - vector_share)
    if has_estimate:
        return Load(basis["calls"], basis["estimate_ms"] * after_overlap, basis["moved_bytes"] / 1e6)
    return Load(basis["calls"], counted_ms * after_overlap, (work["weights"] + work["ports"] + 2 * work["spill"]) / 1e6)


def fit_in_logarithms(errors_of: Any, guesses: list[float], weight_of_guess: float) -> Any:
    """All parameters are positive, and an error is the logarithm of a ratio."""
    start = numpy.log(guesses)

    def residuals(logarithms: Any) -> Any:
        return numpy.concatenate([errors_of(numpy.exp(logarithms)), weight_of_guess * (logarithms - start)])

    return numpy.exp(least_squares(residuals, start, loss="soft_l1", f_scale=TYPICAL_ERROR).x)


def fit_work_rates(graphs: list[Graph]) -> dict[str, float]:
    """The rates with which the counted work comes closest to the compiler's estimates."""
    estimated = [graph.basis for graph in graphs if graph.basis["estimate_ms"]]
    work = numpy.array([[basis["work"].get(kind, 0) for kind in GUESSES] for basis in estimated])
    estimates = numpy.array([basis["estimate_ms"] for basis in estimated])
    rates = fit_in_logarithms(lambda each: numpy.log(work @ each / estimates), list(GUESSES.values()), 0.05)
    return dict(zip(GUESSES, map(float, rates), strict=True))


def fit_chip_rates(rows: list[Row], work_rates: dict[str, float]) -> dict[str, ChipRates]:
    """A chip's rates are those of all chips times its own factors, which stay near 1 where its rows say little."""
    chips = sorted({row.chip for row in rows})
    chip_of_row = [chips.index(row.chip) for row in rows]
    loads = Load(*numpy.array([astuple(load_of(row.basis, work_rates, True)) for row in rows]).T)
    measured = numpy.array([row.measured_ms for row in rows])

    def rates_of(values: Any) -> Any:
        common, own = values[:3], values[3:].reshape(len(chips), 3)
        rates = common * own
        # A chip that computes faster also starts a call faster.
        rates[:, 0] *= own[:, 1]
        return rates

    def errors_of(values: Any) -> Any:
        return numpy.log(ChipRates(*rates_of(values)[chip_of_row].T).predict(loads) / measured)

    fitted = rates_of(fit_in_logarithms(errors_of, [*GUESSED_CHIP, *[1.0] * (3 * len(chips))], 0.15))
    return {chip: ChipRates(*map(float, rates)) for chip, rates in zip(chips, fitted, strict=True)}
