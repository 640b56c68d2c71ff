#include <array>
#include <cmath>
#include <filesystem>

#include "hexcast/analysis/detections_html.h"
#include "hexcast/analysis/plots.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/analysis/timing_html.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>hexcast: accuracy</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; max-width: 76em; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; }
h2 { font-size: 1.15em; margin-top: 1.8em; }
.pass, .fail { padding: 0.5em 0.8em; border-left: 0.4em solid; }
.pass { background: #dafbe1; border-color: #1a7f37; }
.fail { background: #ffebe9; border-color: #cf222e; }
#facts th { vertical-align: top; white-space: nowrap; }
#facts ul { margin: 0; padding-left: 1.1em; }
#figures td { white-space: nowrap; }
#answers td { white-space: pre-wrap; vertical-align: top; }
table { border-collapse: collapse; }
th, td { text-align: left; padding: 0.25em 1em 0.25em 0; border-bottom: 1px solid #ddd; }
.note, figcaption span { color: #59636e; font-size: 0.9em; }
.scroll { max-height: 32em; overflow: auto; }
#layers { font-size: 0.85em; font-variant-numeric: tabular-nums; width: 100%; }
#layers th { position: sticky; top: 0; background: #fff; }
#layers button { all: unset; cursor: pointer; }
#layers button:hover, #layers button:focus-visible { text-decoration: underline; }
#layers td:nth-child(3) { overflow-wrap: anywhere; }
th[aria-sort=ascending] button::after { content: " ▲"; }
th[aria-sort=descending] button::after { content: " ▼"; }
.histograms { display: grid; grid-template-columns: repeat(auto-fill, minmax(19em, 1fr)); gap: 1.5em; }
figure { margin: 0; overflow-wrap: anywhere; }
svg text { font-size: 11px; fill: #59636e; }
svg .grid { stroke: #e5e7eb; }
svg .range { fill: #d7f0dc; }
svg .sum { fill: #0b5cad; }
svg .own { fill: #d9730d; }
svg .npu { fill: #8250df; }
#images svg { width: 100%; background: #ddd; }
#images rect { fill: none; stroke-width: 2; vector-effect: non-scaling-stroke; }
#images rect.truth { stroke: #2da44e; stroke-width: 4; }
#images rect.reference { stroke: #218bff; }
#images rect.tested { stroke: #ff8c1a; stroke-dasharray: 6 4; }
#images text { stroke: #000; stroke-width: 0.2em; paint-order: stroke; }
#images text.reference { fill: #80ccff; }
#images text.tested { fill: #ffb366; }
polyline { fill: none; stroke: #0b5cad; stroke-width: 1.5; }
</style>
)";

constexpr std::string_view kSorter = R"(<script>
const table = document.getElementById("layers");
const headers = [...table.tHead.rows[0].cells];
headers.forEach((header, column) => header.addEventListener("click", () => {
  const rising = header.getAttribute("aria-sort") !== "ascending";
  headers.forEach(each => each.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const compare = (a, b) => "value" in a.dataset ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, "en", {numeric: true});
  const rows = [...table.tBodies[0].rows].sort((a, b) => (rising ? 1 : -1) * compare(a.cells[column], b.cells[column]));
  table.tBodies[0].append(...rows);
}));
</script>
)";

struct Column {
  std::optional<double> Layer::* figure;
  std::string_view name;
  std::string_view meaning;
};

constexpr std::array<Column, 8> kColumns = {{
    {&Layer::effect, "Effect", "the model's outputs, if this layer alone were quantized"},
    {&Layer::accumulated, "Accumulated", "the layer's output in the quantized model"},
    {&Layer::own, "Own", "the same, from exact inputs"},
    {&Layer::weights, "Weights", "the part of that from its weights"},
    {&Layer::activations, "Activations", "the part from its output's encoding"},
    {&Layer::clipping, "Clipping", "of that, what lies outside the range"},
    {&Layer::rounding, "Rounding", "and what lies inside"},
    {&Layer::back_end, "NPU", "the emulator against the host engine, from the same inputs, on one sample"},
}};

std::string element(std::string_view tag, const std::string& text) {
  return format("<{0}>{1}</{0}>", tag, escape_markup(text));
}

std::string table_row(std::string_view tag, const std::vector<std::string>& cells) {
  std::string row = "<tr>";
  for (const std::string& cell : cells) row += element(tag, cell);
  return row + "</tr>\n";
}

std::string fact_row(std::string_view name, const std::vector<std::string>& texts) {
  if (texts.empty()) return "";
  std::string items;
  for (const std::string& text : texts) items += element("li", text);
  return format("<tr><th>{}</th><td>{}</td></tr>\n", name,
                texts.size() == 1 ? escape_markup(texts[0]) : format("<ul>{}</ul>", items));
}

/// Renders what a reader needs to decide whether to ship the model.
std::string first_screen(const Report& report) {
  if (!report.verdict) return element("h1", summary_of(report)) + "\n";
  const Verdict& verdict = *report.verdict;
  std::string html = format("<h1 class=\"{}\">{}</h1>\n<table id=\"facts\">\n", verdict.has_passed() ? "pass" : "fail",
                            escape_markup(verdict.summary()));
  html += fact_row("Why it fails", verdict.problems);
  if (!report.files.empty())
    html += fact_row("Model", {std::filesystem::path(report.files.back().second).filename().string()});
  if (!verdict.chip.empty()) html += fact_row("Chip", {verdict.chip});
  html += fact_row("Judged against", {verdict.reference}) + fact_row("Ran", {verdict.describe_samples()}) +
          fact_row("On unseen inputs", verdict.describe_bounds());
  if (verdict.size > 0) html += fact_row("Size", {describe_bytes(verdict.size)});
  if (const std::optional<Timing>& timing = report.timing)
    html += fact_row("Latency", {format("{} ({})", describe(timing->latency), timing->latency.note)});
  if (!verdict.on_cpu.empty()) html += fact_row("On the CPU", {count_of(verdict.on_cpu.size(), "node")});
  std::vector<std::string> faults;
  for (const NpuFault& fault : verdict.faults) faults.push_back(fault.describe());
  std::vector<std::string> not_checked = verdict.not_checked;
  if (verdict.ran_on == "emulator" || verdict.compiled_count == 0) not_checked.emplace_back("a real device");
  return html + fact_row("Faults of the NPU", faults) + fact_row("Not checked", not_checked) + "</table>\n";
}

std::string worst_samples(const Report& report) {
  if (!report.verdict || report.verdict->worst_samples.empty()) return "";
  std::string html = format(R"(<h2>The worst samples</h2>
<p class="note">A sample counts with its SQNR, or with {} dB more than its SQNR without the offset if that is lower.</p>
<table>)",
                            kOffsetAllowanceDb) +
                     table_row("th", {"Sample", "SQNR", "Ran on"});
  for (const SampleFigure& sample : report.verdict->worst_samples)
    html += table_row("td", {sample.name, describe_sqnr(sample.sqnr_db), sample.ran_on});
  return html + "</table>\n";
}

std::vector<std::string> cells_of(const OutputFigures& output) {
  const auto decibels = [](const std::optional<double>& figure) { return figure ? describe_sqnr(*figure) : ""; };
  const auto percent = [](const Share& share) { return share.count > 0 ? format("{:.1f}%", share.percent()) : ""; };
  std::vector<std::string> parts;
  for (const double each : output.part_sqnr_db) parts.push_back(describe_sqnr(each));
  return {join(parts, ", "), decibels(output.centred_db), parts.empty() ? "" : describe_sqnr(output.worst_db),
          percent(output.agreement), percent(output.ranking)};
}

std::string summary(const Report& report) {
  std::string html = "<h2>Figures</h2>\n<table id=\"figures\">" +
                     table_row("th", {"Models", "Ran on", "Samples", "Output", "SQNR", "Without offset", "Worst sample",
                                      "Agreement", "Ranking"});
  for (const Comparison& comparison : report.comparisons) {
    for (size_t i = 0; i < comparison.outputs.size(); ++i) {
      std::vector<std::string> cells = {format("{} vs {}", comparison.reference, comparison.tested),
                                        comparison.source(), std::to_string(comparison.sample_count),
                                        std::to_string(i)};
      std::ranges::copy(cells_of(comparison.outputs[i]), std::back_inserter(cells));
      html += table_row("td", cells);
    }
  }
  html += "</table>\n";
  for (const auto& [name, scores, unit] :
       {std::tuple("Top-1", &report.top1, "%"), std::tuple("Your metric", &report.metric, "")}) {
    std::vector<std::string> texts;
    for (const Score& score : *scores)
      texts.push_back(
          format("{} {:.4g}{} on {}", score.form, score.mean, unit, count_of(score.sample_count, "sample")));
    if (!texts.empty()) html += element("p", format("{}: {}.", name, join(texts, "; ")));
  }
  std::vector<std::string> precisions;
  for (const FormDetections& form : report.detections) {
    const AveragePrecision precision = mean_average_precision(form.images);
    precisions.push_back(format("{} {:.3f} (mAP@0.5 {:.3f}) on {}", form.form, precision.over_thresholds,
                                precision.at_half, count_of(form.images.size(), "image")));
  }
  if (!precisions.empty())
    html += element("p", format("mAP: {}. It is {}.", join(precisions, "; "), describe_method(report.detections)));
  return html +
         R"(<p class="note">The SQNR says how far an output lies above its error: every 20 dB is one more correct digit.
Agreement is the share of integers, or of top-k rows, that are right. Ranking is the share of scores that keep their order.</p>
)";
}

std::string answer_table(const Report& report) {
  if (report.answers.empty()) return "";
  std::string html =
      "<h2>Answers</h2>\n<table id=\"answers\">" + table_row("th", {"Kind", "Prompt", "Float", "Quantized"});
  for (const AnswerPair& pair : report.answers)
    html += table_row("td", {pair.kind, pair.prompt, pair.in_floats, pair.quantized});
  return html + "</table>\n";
}

std::string language_figures(const Report& report) {
  if (report.figures.empty()) return "";
  std::string html = "<table>";
  for (const Figure& figure : report.figures)
    html += table_row("td", {figure.group, figure.name, format("{:.4g}{}", figure.value, figure.describe_error_bar())});
  html += "</table>\n";
  for (const std::string& note : report.notes) html += element("p", note);
  html += answer_table(report);
  std::vector<Layer> points;
  for (const Position& position : report.positions)
    points.push_back({.module = format("{}: {}", points.size(), position.token), .accumulated = position.sqnr_db});
  return points.empty() ? html : html + "<h2>SQNR by position</h2>\n" + plot_by_depth(points, "position");
}

std::string layer_table(const Report& report, const std::vector<size_t>& ranking) {
  std::vector<Column> columns;
  std::ranges::copy_if(kColumns, std::back_inserter(columns), [&](const Column& column) {
    return std::ranges::any_of(report.layers, [&](const Layer& layer) { return (layer.*column.figure).has_value(); });
  });
  std::string header = R"(<th aria-sort="ascending"><button>Rank</button></th>)";
  for (const char* name : {"Depth", "Layer", "Op", "Bits"}) header += format("<th><button>{}</button></th>", name);
  std::string meanings;
  for (const Column& column : columns) {
    header += format("<th><button>{}</button></th>", column.name);
    meanings += format(" <b>{}</b>: {}.", column.name, column.meaning);
  }
  std::string rows;
  for (size_t rank = 0; rank < ranking.size(); ++rank) {
    const Layer& layer = report.layers[ranking[rank]];
    rows +=
        format(R"(<tr><td>{}</td><td>{}</td><td title="{}">{}</td>)", rank + 1, ranking[rank],
               escape_markup(format("tensor {} {}", layer.tensor, layer.source_line)), escape_markup(layer.title()));
    rows += element("td", layer.op) + element("td", layer.activation_type + " " + layer.weight_type);
    for (const Column& column : columns) {
      const std::optional<double>& decibels = layer.*column.figure;
      const std::string text = decibels && std::isfinite(*decibels) ? format("{:.1f}", *decibels)
                                                                    : (decibels ? describe_sqnr(*decibels) : "");
      rows += format(R"(<td data-value="{:.2f}">{}</td>)", finite_decibels(decibels.value_or(INFINITY)), text);
    }
    rows += "</tr>\n";
  }
  return format(R"(<p class="note">SQNRs in dB, on {}; lower is worse. Click a heading to sort.{}</p>
<div class="scroll"><table id="layers"><thead><tr>{}</tr></thead><tbody>
{}</tbody></table></div>
{})",
                count_of(report.layer_sample_count, "sample"), meanings, header, rows, kSorter);
}

std::string histograms(const Report& report, const std::vector<size_t>& ranking) {
  constexpr size_t kShown = 6;
  std::string figures;
  for (size_t rank = 0; rank < std::min(kShown, ranking.size()); ++rank) {
    const Layer& layer = report.layers[ranking[rank]];
    if (!(layer.histogram.high > layer.histogram.low)) continue;
    const std::string range =
        layer.range ? format(" from {:.3g} to {:.3g}", layer.range->first, layer.range->second) : "";
    figures += format("<figure>{}<figcaption>{}. {}<br>{}</figcaption></figure>\n", plot_histogram(layer), rank + 1,
                      escape_markup(layer.title()),
                      element("span", format("{}, {}{}; {}", layer.op, layer.activation_type, range, cause_of(layer))));
  }
  if (figures.empty()) return "";
  return format(R"(<h2>The worst tensors</h2>
<p class="note">Float values, counted on a logarithmic scale. The green band is what the encoding holds.</p>
<div class="histograms">{}</div>
)",
                figures);
}

}  // namespace

std::string to_html(const Report& report) {
  std::string html = std::string(kHead) + first_screen(report) + summary(report) + draw_worst_images(report) +
                     worst_samples(report) + language_figures(report);
  if (!report.layers.empty()) {
    const std::vector<size_t> ranking = rank_layers(report.layers);
    html += "<h2>SQNR by depth</h2>\n" + plot_by_depth(report.layers);
    html += "<h2>Layers, those most to blame first</h2>\n" + layer_table(report, ranking) + histograms(report, ranking);
  }
  html += "<h2>What to try next</h2>\n<ol>\n";
  for (const std::string& advice : advice_for(report)) html += element("li", advice) + "\n";
  html += "</ol>\n" + (report.timing ? timing_sections(*report.timing) : "") + "<h2>Files</h2>\n<table>\n";
  for (const auto& [form, file] : report.files) html += table_row("td", {form, file});
  if (!report.input_list.empty()) html += table_row("td", {"samples", report.input_list});
  return html + "</table>\n</html>\n";
}

}  // namespace hexcast::analysis
