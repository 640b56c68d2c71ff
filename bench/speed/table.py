"""The result of one part of the benchmark."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field


def rounded(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def median_and_spread(values: Sequence[float]) -> str:
    """The spread is half the distance from the least to the greatest."""
    median = statistics.median(values)
    if len(values) == 1 or median == 0:
        return rounded(median)
    return f"{rounded(median)} ±{(max(values) - min(values)) / 2 / median:.0%}"


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[Sequence[str]] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)
    wrong_answers: list[str] = field(default_factory=list)

    def target(self, name: str, value: float, least: float = -math.inf, most: float = math.inf) -> None:
        bar = f"at least {least:g}" if math.isfinite(least) else f"at most {most:g}"
        self.verdicts.append(f"{name}: {rounded(value)} (the target is {bar}: {self._word(least <= value <= most)})")

    def check(self, is_right: bool, fault: str) -> None:
        if not is_right:
            self.wrong_answers.append(f"{self.title}: {fault}")

    def markdown(self) -> str:
        lines = [f"## {self.title}", "", self._line(self.columns), "|---" * len(self.columns) + "|"]
        lines += [*map(self._line, self.rows), ""]
        lines += [f"- {verdict}" for verdict in self.verdicts]
        return "\n".join(lines) + "\n"

    @staticmethod
    def _word(is_met: bool) -> str:
        return "met" if is_met else "**missed**"

    @staticmethod
    def _line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cells) + " |"
