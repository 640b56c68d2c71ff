#include "check.h"

#include "emulate.h"
#include "encode.h"
#include "hexcast/base/error.h"
#include "hexcast/ir/reference.h"
#include "hexcast/passes/passes.h"
#include "intervals.h"

namespace hexcast::conformance {
namespace {

/// For a function of rows: the span of each input over the wrong elements, and its value at the worst.
std::string describe_inputs(const Tensors& sample, const Shape& result, const Ints& wrong, int64_t worst) {
  std::string text;
  for (const Tensor& input : sample) {
    if (input.shape() != result || input.rank() != 1) continue;
    const std::vector<double> values = input.to_vector<double>();
    const auto [low, high] = std::ranges::minmax(wrong, {}, [&](int64_t i) { return values[i]; });
    text += format("; input {:.6g}, of the wrong ones from {:.6g} to {:.6g}", values[worst], values[low], values[high]);
  }
  return text;
}

std::string judge(const Tensor& reference, const Interval& allowed, const Tensor& result, const Tensors& sample,
                  Ints& wrong) {
  const std::vector<double> exact = reference.to_vector<double>();
  const std::vector<double> low = allowed.low.to_vector<double>();
  const std::vector<double> high = allowed.high.to_vector<double>();
  const std::vector<double> found = result.to_vector<double>();
  for (int64_t i = 0; i < std::ssize(exact); ++i) {
    if (std::isnan(exact[i])) return "the reference has NaN";
    if (!(found[i] >= low[i] && found[i] <= high[i])) wrong.push_back(i);
  }
  if (wrong.empty()) return "";
  const int64_t worst =
      std::ranges::max(wrong, {}, [&](int64_t i) { return std::max(low[i] - found[i], found[i] - high[i]); });
  return format("{} of {} wrong; at {}, {:.6g} is not in [{:.6g}, {:.6g}]{}", wrong.size(), exact.size(), worst,
                found[worst], low[worst], high[worst], describe_inputs(sample, result.shape(), wrong, worst));
}

bool fails(const Case& chosen, passes::Workarounds workarounds) {
  return is_valid(chosen) && !check(chosen, workarounds).failure.empty();
}

Case shrunk(Case failing, passes::Workarounds workarounds) {
  for (const Knob& knob : family_of(failing).all_knobs()) {
    for (const std::string& choice : split(knob.choices, ' ')) {
      if (choice == failing.get(knob.name)) break;
      if (!fails(failing.with(knob.name, choice), workarounds)) continue;
      failing = failing.with(knob.name, choice);
      break;
    }
  }
  return failing;
}

}  // namespace

qnn::Chip chip_of(const Case& chosen) {
  const std::map<std::string, std::string> names = {{"v68", "SA8295"}, {"v73", "SM8550"}, {"v79", "SM8750"}};
  return qnn::find_chip(names.at(chosen.get("chip")));
}

std::pair<ir::Graph, Tensors> prepare(const Case& chosen, passes::Workarounds workarounds) {
  Draft draft(chosen);
  ir::Vars outputs = family_of(chosen).build(draft);
  for (ir::Var& output : outputs) output = draft.convolved_if_asked(output);
  const ir::Graph drawn = draft.builder.finish(outputs);
  // As in hexcast, what legalizing adds gets encodings too. In floats, it must stay within the op's own allowance.
  const bool is_quantized = chosen.get("precision") != "fp16";
  ir::Graph graph =
      encode(is_quantized ? passes::legalize(drawn, workarounds) : drawn, chosen, chip_of(chosen), draft.sample);
  return {std::move(graph), std::move(draft.sample)};
}

Finding check(const Case& chosen, passes::Workarounds workarounds) {
  const auto [graph, sample] = prepare(chosen, workarounds);
  const Tensors reference = ir::run_reference(graph, sample);
  const std::vector<Interval> allowed =
      allowed_intervals(graph, sample, chosen.knobs.contains("allowance") ? Allowance::Steps : Allowance::Usual);
  try {
    const test::Emulated emulated = test::emulate(graph, sample, chip_of(chosen).name, workarounds);
    Finding finding = {"", !emulated.coverage.on_cpu.empty()};
    for (size_t i = 0; i < reference.size() && finding.failure.empty(); ++i) {
      finding.output = i;
      finding.failure = judge(reference[i], allowed[graph.outputs[i]], emulated.outputs[i], sample, finding.wrong);
    }
    return finding;
  } catch (const Error& error) {
    return {replaced(error.what(), "\n", " ")};
  }
}

std::string explain(const Case& failing, passes::Workarounds workarounds) {
  const Case least = shrunk(failing, workarounds);
  std::string text = format("  simplest: {}\n  {}\n", least.text(), check(least, workarounds).failure);
  for (const Knob& knob : family_of(least).all_knobs()) {
    std::vector<std::string> bad;
    std::vector<std::string> good;
    for (const std::string& choice : split(knob.choices, ' ')) {
      const Case other = least.with(knob.name, choice);
      if (is_valid(other)) (choice == least.get(knob.name) || fails(other, workarounds) ? bad : good).push_back(choice);
    }
    if (!good.empty()) text += format("  needs {}: {}; right with {}\n", knob.name, join(bad, " "), join(good, " "));
  }
  return text + to_string(prepare(least, workarounds).first);
}

}  // namespace hexcast::conformance
