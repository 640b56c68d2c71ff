"""Fits the parameters of hexcast's latency prediction to measurements, and fails past the bars of its validation."""

import argparse
import csv
import sys
from pathlib import Path
from statistics import median

from tools import misses

from .fit import ChipRates, Graph, Row, fit_chip_rates, fit_work_rates
from .graphs import SCHEMES, case_of, estimate_of
from .source import source_text
from .validation import Prediction, held_out_predictions, share_in_interval, spread_of

REFERENCE_CHIP = "SA8255"
# Each of these has the SoC id of a chip that hexcast knows.
CHIP_NAMES = {"QCS9075": "QCS9100", "SA8775P": "SA8255", "QCS8550": "SM8550", "QCS6490": "QCM6490"}
# This chip has less VTCM than the reference chip and no 16-bit weights, so its graphs differ.
SMALL_CHIP = "QCM6490"
# Models whose names hold the same one of these words are left out together. MiniLM is a BERT.
ARCHITECTURES = {"resnet": "resnet", "mobilenet": "mobilenet", "bert": "bert", "minilm": "bert", "whisper": "whisper"}
ARCHITECTURES |= {"convnext": "convnext", "swin": "swin", "vit": "vit", "dinov2": "vit"}


def architecture_of(model: str) -> str:
    return next((name for word, name in ARCHITECTURES.items() if word in model.lower()), model)


def read_rows(table: Path, work: Path) -> list[Row]:
    rows = []
    for line in csv.DictReader(table.read_text().splitlines()):
        model, scheme, chip = line["model"], SCHEMES[line["precision"]], CHIP_NAMES.get(line["chip"], line["chip"])
        basis = estimate_of(case_of(model, work), scheme, chip if chip == SMALL_CHIP else REFERENCE_CHIP, work)
        rows.append(Row(model, architecture_of(model), scheme, chip, float(line["latency_ms"]), basis))
    return rows


def graphs_of(rows: list[Row], cases: list[Path], work: Path) -> list[Graph]:
    measured = {(row.model, row.scheme, row.chip == SMALL_CHIP): Graph(row.architecture, row.basis) for row in rows}
    others = [
        Graph(architecture_of(case.name), estimate_of(case, scheme, REFERENCE_CHIP, work / "others"))
        for case in cases
        for scheme in SCHEMES.values()
    ]
    return [*measured.values(), *others]


def misses_bars(predictions: list[Prediction]) -> bool:
    """Only the prediction from the compiler's estimate has bars. The other serves `inspect`, the search and LLMs."""
    missed = False
    for has_estimate, name in [(True, "With the estimate"), (False, "Without it")]:
        errors = [abs(each.ratio(has_estimate) - 1) for each in predictions]
        within = sum(error <= 0.4 for error in errors) / len(errors)
        found = [
            misses(f"{name}: median error", median(errors), most=0.15 if has_estimate else 1),
            misses(f"{name}: share within 40%", within, least=0.85 if has_estimate else 0),
            misses(f"{name}: share in the interval", share_in_interval(predictions, has_estimate), least=0.8),
        ]
        missed |= any(found)
    return missed


def print_estimates(rows: list[Row], rates: dict[str, ChipRates]) -> None:
    """The table of docs/performance.md, for the two chips that are both estimated and measured."""
    measured = {(row.model, row.scheme, row.chip): row for row in rows if row.chip in ("QCS9100", "SA8255")}
    for model, scheme in dict.fromkeys(key[:2] for key in measured):
        cells = [model.partition("/")[2], scheme]
        for chip in ("QCS9100", "SA8255"):
            row = measured.get((model, scheme, chip))
            cells += (
                [f"{row.basis['estimate_ms'] + rates[chip].call_ms:.3g}", f"{row.measured_ms:.3g}"] if row else ["", ""]
            )
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="latency", description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the files")
    parser.add_argument("table", type=Path, help="a CSV file with the columns model, precision, chip and latency_ms")
    parser.add_argument("cases", type=Path, nargs="*", help="further case folders, for the rates of the kinds of work")
    parser.add_argument("--write", type=Path, help="where parameters.cc goes")
    options = parser.parse_args()

    work = options.work.resolve()
    rows = read_rows(options.table, work)
    graphs = graphs_of(rows, [case.resolve() for case in options.cases], work)
    predictions = list(held_out_predictions(rows, graphs))
    work_rates = fit_work_rates(graphs)
    chip_rates = fit_chip_rates(rows, work_rates)
    if options.write:
        spreads = spread_of(predictions, True), spread_of(predictions, False)
        options.write.write_text(source_text(work_rates, chip_rates, spreads))
    print_estimates(rows, chip_rates)
    sys.exit(misses_bars(predictions))


if __name__ == "__main__":
    main()
