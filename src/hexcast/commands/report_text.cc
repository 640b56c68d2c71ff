#include "hexcast/commands/report_text.h"

#include <ranges>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"

namespace hexcast::commands {
namespace {

/// Only the first has the label.
std::string lines(std::string_view label, const std::vector<std::string>& texts) {
  std::string text;
  for (const std::string& each : texts) text += line(text.empty() ? label : "", each);
  return text;
}

std::string comparison_lines(const std::vector<analysis::Comparison>& comparisons) {
  std::vector<std::string> sqnrs;
  std::vector<std::string> agreements;
  for (const analysis::Comparison& each : comparisons) {
    const std::string subject =
        format("{} vs {} ({}, {})", each.reference, each.tested, each.source(), count_of(each.sample_count, "sample"));
    std::optional<double> agreement;
    bool has_floats = false;
    for (const analysis::OutputFigures& output : each.outputs) {
      has_floats = has_floats || !output.part_sqnr_db.empty();
      if (output.agreement.count > 0) agreement = std::min(agreement.value_or(100), output.agreement.percent());
    }
    if (has_floats) sqnrs.push_back(format("{:>8}  {}", analysis::describe_sqnr(each.sqnr_db()), subject));
    if (agreement) agreements.push_back(format("{:7.1f}%  {}", *agreement, subject));
  }
  return lines("SQNR", sqnrs) + lines("Agreement", agreements);
}

std::string detection_lines(const std::vector<analysis::FormDetections>& forms) {
  if (forms.empty()) return "";
  std::vector<std::string> texts;
  for (const analysis::FormDetections& form : forms) {
    const analysis::AveragePrecision precision = mean_average_precision(form.images);
    texts.push_back(format("{:8.3f}  {} ({}); mAP@0.5 is {:.3f}", precision.over_thresholds, form.form,
                           count_of(form.images.size(), "image"), precision.at_half));
  }
  texts.push_back(describe_method(forms));
  return lines("mAP", texts);
}

std::string verdict_lines(const analysis::Verdict& verdict) {
  std::vector<std::string> faults;
  for (const analysis::NpuFault& fault : verdict.faults) {
    faults.push_back(fault.describe());
    faults.push_back(format("{} has a case for a bug report, which {} the fault", fault.case_folder,
                            fault.is_reproduced ? "shows" : "does not by itself show"));
  }
  std::string text = lines("Fresh", verdict.describe_bounds()) + lines("NPU fault", faults);
  if (verdict.sample_count > 0)
    text += line("Checked", format("against {}: {}", verdict.reference, verdict.describe_samples()));
  return text + lines("Unchecked", verdict.not_checked) + line("Verdict", verdict.summary()) +
         lines("", verdict.problems);
}

}  // namespace

std::string line(std::string_view label, const std::string& text) { return format("{:<10} {}\n", label, text); }

std::string layer_lines(std::string_view label, const std::vector<analysis::Layer>& layers) {
  constexpr size_t kShown = 5;
  std::string text;
  for (const size_t position : rank_layers(layers) | std::views::take(kShown)) {
    const analysis::Layer& layer = layers[position];
    std::optional<double> figure = layer.effect && !layer.is_npu_fault ? layer.effect : layer.back_end;
    if (!figure) figure = layer.own;
    text += line(text.empty() ? label : "", format("{:>8}  {} ({}): {}", figure ? analysis::describe_sqnr(*figure) : "",
                                                   layer.title(), layer.op, cause_of(layer)));
  }
  return text;
}

std::string figure_lines(const analysis::Report& report) {
  std::vector<std::string> figures;
  for (const analysis::Figure& figure : report.figures)
    figures.push_back(
        format("{:9.4g}{:11}  {}, {}", figure.value, figure.describe_error_bar(), figure.group, figure.name));
  return lines("Figures", figures);
}

std::string report_text(const analysis::Report& report) {
  std::vector<std::string> top1;
  for (const analysis::Score& score : report.top1)
    top1.push_back(format("{:7.1f}%  {} ({})", score.mean, score.form, count_of(score.sample_count, "sample")));
  std::string text = comparison_lines(report.comparisons) + lines("Top-1", top1) + detection_lines(report.detections) +
                     figure_lines(report);
  for (const std::string& note : report.notes) text += line("Note", note);
  text += layer_lines("To blame", report.layers);
  if (!report.layers.empty()) text += lines("Advice", advice_for(report));
  return text + (report.verdict ? verdict_lines(*report.verdict) : "");
}

}  // namespace hexcast::commands
