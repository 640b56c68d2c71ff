// Puts a report's figures into words: the summary, the causes and the advice.

#include <cmath>
#include <numeric>
#include <set>

#include "hexcast/analysis/report.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/context.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

constexpr double kGoodEnough = 30;

bool weights_dominate(const Layer& layer) { return layer.weights && layer.weights < layer.activations; }
bool clips(const Layer& layer) { return layer.clipping && layer.clipping < layer.rounding; }

/// Returns the next finer scheme that the chip has; empty if only the CPU is left.
std::string finer_scheme(const Layer& layer, const Report& report) {
  std::string half = report.has_fp16 && layer.activation_type != "fp16" ? "fp16" : "";
  if (layer.is_npu_fault) return half;
  if (!weights_dominate(layer) || layer.weight_type.empty()) return layer.activation_type == "u8" ? "16a8w" : half;
  if (layer.weight_type == "i8") return report.has_16x16 ? "16a16w" : half;
  if (layer.weight_type == "i16" || layer.weight_type == "fp16") return half;
  return layer.activation_type == "u8" ? "8a8w" : "16a8w";
}

const std::string& tensor_of_rule(const Layer& layer) {
  return layer.rule_tensor.empty() ? layer.tensor : layer.rule_tensor;
}

/// Suggests a rule for a recipe, or other calibration samples if only those can help.
std::string remedy_for(const Layer& layer, const Report& report) {
  const std::string& tensor = tensor_of_rule(layer);
  const std::string rule = format(R"(a recipe's rule for tensor = "{}", give it)", tensor);
  if (!layer.is_npu_fault && (layer.has_bad_range() || (clips(layer) && !weights_dominate(layer)))) {
    if (tensor != layer.tensor) return "Calibrate on samples like these";
    return format("Calibrate on samples like these; or in {} range = [{:.3g}, {:.3g}]", rule, layer.seen.first,
                  layer.seen.second);
  }
  const std::string scheme = finer_scheme(layer, report);
  return format("In {} {}", rule, scheme.empty() ? "cpu = true" : format(R"(scheme = "{}")", scheme));
}

}  // namespace

std::vector<size_t> rank_layers(const std::vector<Layer>& layers) {
  std::vector<size_t> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const Layer& layer = layers[i];
    const bool is_fault = layer.is_npu_fault;
    return std::tuple(!is_fault, !layer.has_bad_range(),
                      layer.effect.value_or(layer.back_end.value_or(layer.own.value_or(INFINITY))));
  });
  return order;
}

std::string cause_of(const Layer& layer) {
  if (layer.is_npu_fault) return "the NPU computes it differently";
  if (layer.has_bad_range()) return clips(layer) ? "its range is far too narrow" : "its range is far too wide";
  if (!layer.own) return "the NPU's own rounding";
  if (!layer.activations) return "its weights and activations are rounded";
  if (weights_dominate(layer)) return "its weights are rounded";
  return clips(layer) ? "its output is clipped" : "its output is rounded";
}

std::string summary_of(const Report& report) {
  if (report.verdict) return report.verdict->summary();
  const Comparison* headline = report.headline();
  const auto perplexity = std::ranges::find(report.figures, "perplexity", &Figure::group);
  if (perplexity != report.figures.end()) {
    const double exact = perplexity[0].value;
    return format("Quantization changes the perplexity by {:+.1f}%, from {:.2f} to {:.2f}, on the host engine.",
                  100 * (perplexity[1].value / exact - 1), exact, perplexity[1].value);
  }
  if (headline == nullptr) return "Nothing was compared.";
  const double decibels = headline->sqnr_db();
  std::string_view relation = decibels >= kGoodEnough ? "is close to" : "differs noticeably from";
  if (decibels < 15) relation = "is far from";
  return format("The {} model {} the {} one: {} on the {}, over {}.", headline->tested, relation, headline->reference,
                describe_sqnr(decibels), headline->source(), count_of(headline->sample_count, "sample"));
}

std::vector<std::string> advice_for(const Report& report) {
  if (!report.figures.empty()) {
    std::vector<std::string> advice;
    if (std::ranges::count(report.figures, "perplexity", &Figure::group) == 0)
      advice = {
          format("Judge a language model by its perplexity on text like yours, which {} names.", spelled("text"))};
    advice.push_back(format(
        "If the perplexity rises too much, calibrate on text like yours. The most accurate settings are {} and {}.",
        spelled("ptq", "16a8w"), spelled("kv_bits", "16")));
    return advice;
  }
  constexpr size_t kNamed = 3;
  std::vector<std::string> advice;
  const Comparison* headline = report.headline();
  const bool has_failed = report.verdict && !report.verdict->has_passed();
  const bool is_close = headline != nullptr && headline->sqnr_db() >= kGoodEnough && !has_failed;
  const bool has_npu_fault = std::ranges::any_of(report.layers, &Layer::is_npu_fault);
  std::set<std::string> advised;
  for (const size_t position : rank_layers(report.layers)) {
    const Layer& layer = report.layers[position];
    if (advice.size() == kNamed || (is_close && !layer.has_bad_range() && !layer.is_npu_fault)) break;
    // If the NPU has a fault, the other layers' rounding errors are not worth naming.
    if (!advice.empty() && has_npu_fault && !layer.is_npu_fault) break;
    // A layer and the conversion beside it have one rule, which can hold only one scheme.
    if (!advised.insert(tensor_of_rule(layer)).second) continue;
    advice.push_back(format("{} ({}): {}. {}.", layer.title(), layer.op, cause_of(layer), remedy_for(layer, report)));
  }
  if (is_close) {
    advice.push_back(format(
        "Check the model on its own task, as with {}. If that has room to spare, a build with a lower {} is cheaper.",
        spelled("labels"), spelled("target_sqnr")));
    return advice;
  }
  const bool has_searched = report.verdict && report.verdict->requirement != describe(kFloor);
  if (report.find("float_vs_quantized") != nullptr && !has_searched && !has_npu_fault)
    advice.push_back(
        format("Let `build` with {} raise the precision of the layers to blame.", spelled("config", "auto")));
  if (report.layers.empty())
    advice.push_back(format("Run `compare` with {} to find the layers to blame.", spelled("per_layer")));
  return advice;
}

}  // namespace hexcast::analysis
