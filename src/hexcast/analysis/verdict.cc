#include "hexcast/analysis/verdict.h"

#include <cmath>
#include <ranges>

#include "hexcast/base/text.h"

namespace hexcast::analysis {

std::string NpuFault::describe() const {
  std::string remedy = format("the graph is now compiled in the form \"{}\"", repair);
  if (repair.empty()) remedy = "no repair helped";
  if (repair == "fp16") remedy = "it now runs in fp16";
  if (repair == "cpu") remedy = "it now runs on the CPU";
  return format("{}, tensor {}: {}; {}", node.place(), tensor, node.reason, remedy);
}

std::string Verdict::summary() const {
  if (!has_passed()) return format("FAIL: the model was not shown to meet {}.", requirement);
  if (sample_count == 0) return "NOT CHECKED: the file was written, but did not run.";
  return format("PASS: the model meets {}{}.", requirement, compiled_count == 0 ? ", on the host engine" : "");
}

std::string Verdict::describe_samples() const {
  std::string text = count_of(sample_count, "sample");
  if (fresh_count > 0) text += format(", {} of them fresh", fresh_count);
  if (compiled_count == 0) return text + ", on the host engine";
  if (compiled_count == sample_count) return format("{}, on the {}", text, ran_on);
  return format("{}, on the host engine; {} of them also on the {}", text, compiled_count, ran_on);
}

std::vector<std::string> Verdict::describe_bounds() const {
  std::vector<std::string> bounds;
  if (bound_db && std::isfinite(*bound_db))
    bounds.push_back(format("at least {:.1f} dB, with 95% confidence", *bound_db));
  if (drop_bound) bounds.push_back(format("a drop of at most {:.3g}, with 95% confidence", *drop_bound));
  return bounds;
}

double add_problems(const std::vector<OutputFigures>& outputs, const Requirement& requirement, const std::string& form,
                    const std::function<std::string(size_t)>& describe_sample, Verdict& verdict) {
  constexpr size_t kNamed = 3;
  const std::vector<Margin> margins = margins_of(outputs, requirement);
  for (const Margin& margin : margins | std::views::take(kNamed)) {
    if (margin.decibels >= 0) break;
    const std::string sample = margin.sample ? format(" ({})", describe_sample(*margin.sample)) : "";
    verdict.problems.push_back(format("in the {} model, {}{}", form, margin.text, sample));
  }
  return -margins.front().decibels;
}

}  // namespace hexcast::analysis
