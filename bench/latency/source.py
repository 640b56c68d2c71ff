"""Writes the fitted parameters as C++."""

from dataclasses import astuple

from .fit import ChipRates

TEMPLATE = """\
// bench/latency writes this file. The chips' rates are fitted to latencies that Qualcomm AI Hub measured on real
// devices, from its package qai-hub-models 0.65.0 (BSD-3-Clause).

#include "hexcast/latency/parameters.h"

namespace hexcast::latency {{

const std::map<std::string, double>& work_rates() {{
  static const std::map<std::string, double> rates = {{
{work_rates}
  }};
  return rates;
}}

const std::vector<ChipRates>& chip_rates() {{
  static const std::vector<ChipRates> rates = {{
{chip_rates}
  }};
  return rates;
}}

double spread_with_estimate() {{ return {with_estimate:.2f}; }}
double spread_without_estimate() {{ return {without_estimate:.2f}; }}

}}  // namespace hexcast::latency
"""


def table_of(rows: dict[str, tuple[float, ...]]) -> str:
    """The empty comments keep clang-format from joining the lines."""
    lines = [f'{{"{name}", {", ".join(f"{each:.3g}" for each in values)}}},' for name, values in rows.items()]
    return "\n".join(f"      {line.ljust(max(map(len, lines)))}  //" for line in lines)


def source_text(work: dict[str, float], chips: dict[str, ChipRates], spreads: tuple[float, float]) -> str:
    return TEMPLATE.format(
        work_rates=table_of({kind: (rate,) for kind, rate in work.items()}),
        chip_rates=table_of({chip: astuple(rates) for chip, rates in chips.items()}),
        with_estimate=spreads[0],
        without_estimate=spreads[1],
    )
