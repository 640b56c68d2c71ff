// What the figures mean, in words.

#include <cmath>
#include <numeric>

#include "hexcast/analysis/report.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

constexpr double kGoodEnough = 30;

bool weights_dominate(const Layer& layer) { return layer.weights && layer.weights < layer.activations; }
bool clips(const Layer& layer) { return layer.clipping && layer.clipping < layer.rounding; }

std::string remedy_for(const Layer& layer) {
  if (layer.has_back_end_fault())
    return layer.activation_type == "fp16" ? "give it cpu = true" : R"(give it scheme = "fp16")";
  if (layer.has_bad_range() || (clips(layer) && !weights_dominate(layer))) {
    return format("calibrate on samples like these, or give it range = [{:.3g}, {:.3g}]", layer.histogram.low,
                  layer.histogram.high);
  }
  std::string scheme = layer.activation_type == "u8" ? "16a8w" : "fp16";
  if (weights_dominate(layer) && !layer.weight_type.empty()) {
    scheme = layer.weight_type == "i8" ? "16a16w" : format("{}a8w", layer.activation_type == "u8" ? 8 : 16);
  }
  return format(R"(give it scheme = "{}")", scheme);
}

const Comparison* headline_of(const Report& report) {
  const Comparison* compiled = report.find("float_vs_compiled");
  return compiled != nullptr || report.comparisons.empty() ? compiled : &report.comparisons.front();
}

}  // namespace

std::vector<size_t> rank_layers(const std::vector<Layer>& layers) {
  std::vector<size_t> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const Layer& layer = layers[i];
    const bool is_fault = layer.has_back_end_fault();
    return std::tuple(
        !is_fault, !layer.has_bad_range(),
        is_fault ? *layer.back_end : layer.effect.value_or(layer.back_end.value_or(layer.own.value_or(INFINITY))));
  });
  return order;
}

std::string cause_of(const Layer& layer) {
  if (layer.has_back_end_fault()) return "the NPU computes it differently";
  if (layer.has_bad_range()) return clips(layer) ? "its range is far too narrow" : "its range is far too wide";
  if (!layer.own) return "the NPU's own rounding";
  if (!layer.activations) return "its weights and activations are rounded";
  if (weights_dominate(layer)) return "its weights are rounded";
  return clips(layer) ? "its output is clipped" : "its output is rounded";
}

std::string verdict_of(const Report& report) {
  const Comparison* headline = headline_of(report);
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
    return {"Judge a language model by its perplexity on text like yours: --eval_methods perplexity --text FILE.",
            "If that rises too much, calibrate on such text, or try --ptq 16a8w and --kv_bits 16."};
  }
  constexpr size_t kNamed = 3;
  std::vector<std::string> advice;
  const Comparison* headline = headline_of(report);
  const bool is_close = headline != nullptr && headline->sqnr_db() >= kGoodEnough;
  for (const size_t position : rank_layers(report.layers)) {
    const Layer& layer = report.layers[position];
    if (advice.size() == kNamed || (is_close && !layer.has_bad_range() && !layer.has_back_end_fault())) break;
    advice.push_back(format(R"({} ({}): {}. In a recipe's rule for tensor = "{}", {}.)", layer.title(), layer.op,
                            cause_of(layer), layer.tensor, remedy_for(layer)));
  }
  if (is_close) {
    advice.emplace_back(
        "Check the model on its own task, as with --labels. If that has room to spare, a lower --target_sqnr gives a "
        "cheaper model.");
    return advice;
  }
  if (report.find("float_vs_quantized") != nullptr)
    advice.emplace_back("Let `hexcast build -c auto --target_sqnr 30` raise the layers to blame.");
  if (report.layers.empty()) advice.emplace_back("Run `hexcast compare --per_layer` to find the layers to blame.");
  return advice;
}

}  // namespace hexcast::analysis
