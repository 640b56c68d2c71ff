#include "hexcast/commands/profile_text.h"

#include <algorithm>

#include "hexcast/base/text.h"

namespace hexcast::commands {
namespace {

using Cells = std::vector<std::string>;

Cells cells_of(const analysis::ProfileRow& row, bool shows_modules) {
  Cells cells = {row.name};
  const analysis::Spread& spread = row.spread;
  for (const double figure : {spread.p10, spread.p50, spread.p90, spread.mean, spread.min, spread.max})
    cells.push_back(format("{:.6f}", figure));
  cells.insert(cells.end(), {row.unit, row.is_delegated ? "yes" : "no", join(row.op_types, " ")});
  cells.push_back(shows_modules ? join(row.modules, " ") : "");
  return cells;
}

std::string aligned(const std::vector<Cells>& lines) {
  constexpr size_t kLastFigure = 6;
  std::vector<size_t> widths(lines[0].size());
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string text;
  for (const Cells& cells : lines) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i)
      line +=
          i > 0 && i <= kLastFigure ? format("{:>{}}  ", cells[i], widths[i]) : format("{:<{}}  ", cells[i], widths[i]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string table(const std::string& title, const std::vector<analysis::ProfileRow>& rows, bool shows_modules) {
  constexpr size_t kMostOfOneUnit = 20;
  if (rows.empty()) return "";
  std::vector<Cells> lines = {{title, "p10", "p50", "p90", "mean", "min", "max", "unit", "delegated", "op types",
                               shows_modules ? "module" : ""}};
  std::map<std::string, size_t> counts;
  for (const analysis::ProfileRow& row : rows) {
    if (++counts[row.unit] <= kMostOfOneUnit) lines.push_back(cells_of(row, shows_modules));
  }
  const size_t hidden = rows.size() + 1 - lines.size();
  return "\n" + aligned(lines) + (hidden > 0 ? format("and {} more; the JSON and the CSV have all\n", hidden) : "");
}

}  // namespace

std::string profile_text(const analysis::Profile& profile) {
  return table("Whole calls", profile.totals, false) + table("Operator", profile.operators, true) +
         table("Op type", profile.op_types, false) + table("Module", profile.modules, false);
}

}  // namespace hexcast::commands
