"""Leaves each architecture out of the fit in turn, and predicts its measurements from the others."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy

from .fit import Graph, Row, fit_chip_rates, fit_work_rates, load_of

# The interval is sized for this share of the rows, so that it still holds 80% of those of other architectures.
COVERAGE = 0.9


@dataclass
class Prediction:
    row: Row
    with_estimate_ms: float
    without_estimate_ms: float

    def ratio(self, has_estimate: bool) -> float:
        return (self.with_estimate_ms if has_estimate else self.without_estimate_ms) / self.row.measured_ms


def held_out_predictions(rows: list[Row], graphs: list[Graph]) -> Iterator[Prediction]:
    for architecture in sorted({row.architecture for row in rows}):
        work_rates = fit_work_rates([graph for graph in graphs if graph.architecture != architecture])
        chip_rates = fit_chip_rates([row for row in rows if row.architecture != architecture], work_rates)
        for row in rows:
            if row.architecture == architecture:
                loads = [load_of(row.basis, work_rates, has_estimate) for has_estimate in (True, False)]
                yield Prediction(row, *map(chip_rates[row.chip].predict, loads))


def spread_of(predictions: list[Prediction], has_estimate: bool) -> float:
    """The factor by which the interval reaches above and below a prediction."""
    return math.exp(numpy.quantile([abs(math.log(each.ratio(has_estimate))) for each in predictions], COVERAGE))


def share_in_interval(predictions: list[Prediction], has_estimate: bool) -> float:
    """Each architecture's interval comes from the errors of the others."""

    def holds(prediction: Prediction) -> bool:
        others = [each for each in predictions if each.row.architecture != prediction.row.architecture]
        return abs(math.log(prediction.ratio(has_estimate))) <= math.log(spread_of(others, has_estimate))

    return sum(map(holds, predictions)) / len(predictions)
