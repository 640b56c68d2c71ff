#include "hexcast/analysis/report.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

constexpr int kFormatVersion = 1;

double finite(double decibels) { return std::clamp(decibels, -999.0, 999.0); }

std::string table_row(std::string_view tag, const std::vector<std::string>& cells) {
  std::string row = "<tr>";
  for (const std::string& cell : cells) row += format("<{0}>{1}</{0}>", tag, escape_markup(cell));
  return row + "</tr>\n";
}

}  // namespace

double Comparison::sqnr_db() const {
  return output_sqnr_db.empty() ? std::numeric_limits<double>::infinity() : std::ranges::min(output_sqnr_db);
}

std::string to_json(const Report& report) {
  nlohmann::ordered_json json = {{"format_version", kFormatVersion}, {"input_list", report.input_list}};
  for (const auto& [form, file] : report.files) json["files"][form] = file;
  for (const Comparison& comparison : report.comparisons) {
    json["sqnr_db"][comparison.key()] = finite(comparison.sqnr_db());
    auto& details = json["comparisons"][comparison.key()];
    details = {{"samples", comparison.sample_count}, {"ran_on", comparison.source()}};
    for (const double decibels : comparison.output_sqnr_db) details["output_sqnr_db"].push_back(finite(decibels));
  }
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

std::string to_html(const Report& report) {
  std::string figures = table_row("th", {"Reference", "Tested", "SQNR", "Each output", "Samples", "Ran on"});
  for (const Comparison& comparison : report.comparisons) {
    std::vector<std::string> outputs;
    for (const double decibels : comparison.output_sqnr_db) outputs.push_back(describe_sqnr(decibels));
    figures += table_row("td", {comparison.reference, comparison.tested, describe_sqnr(comparison.sqnr_db()),
                                join(outputs, ", "), std::to_string(comparison.sample_count), comparison.source()});
  }
  std::string files;
  for (const auto& [form, file] : report.files) files += table_row("td", {form, file});
  files += table_row("td", {"samples", report.input_list});

  return format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><title>hexcast: accuracy</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em; }}
table {{ border-collapse: collapse; }}
th, td {{ text-align: left; padding: 0.3em 1.5em 0.3em 0; border-bottom: 1px solid #ddd; }}
</style>
<h1>Accuracy</h1>
<table>
{}</table>
<p>SQNR is 20 log10(‖reference‖ / ‖error‖) of an output, pooled over all samples; the lowest output counts.
Every 20 dB is one more correct digit. None of these figures comes from a device.</p>
<h2>Files</h2>
<table>
{}</table>
</html>
)",
                figures, files);
}

}  // namespace hexcast::analysis
