#pragma once

#include "hexcast/analysis/report.h"

namespace hexcast::commands {

/// One line of a result, with its label in a column of its own.
std::string line(std::string_view label, const std::string& text);

/// The layers most to blame.
std::string layer_lines(std::string_view label, const std::vector<analysis::Layer>& layers);

std::string figure_lines(const analysis::Report& report);

/// The figures, and then the verdict.
std::string report_text(const analysis::Report& report);

}  // namespace hexcast::commands
