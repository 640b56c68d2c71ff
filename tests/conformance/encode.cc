#include "encode.h"

#include "hexcast/ir/reference.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/quant/rounding.h"
#include "hexcast/quant/weights.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

class Encoder {
 public:
  Encoder(const Graph& graph, const Case& chosen, const qnn::Chip& chip, Tensors& sample)
      : graph_(graph), case_(chosen), chip_(chip), sample_(sample) {
    if (chosen.get("precision") != "fp16") grid_ = chosen.get("precision") == "16" ? kUnsigned16 : kUnsigned8;
    Graph all_values = graph;
    all_values.outputs.resize(graph.values.size());
    std::iota(all_values.outputs.begin(), all_values.outputs.end(), 0);
    values_ = run_reference(all_values, sample);
  }

  Replacement operator()(const Node& node, Vars inputs) {
    if (weight_channel_axis(graph_, node)) inputs[1] = rounded_weights(node, inputs[1]);
    if (!grid_ || node.placement == Unit::Fp16) return inputs[0].builder().add_node(node.op, inputs);
    const ValueId output = node.outputs[0];
    const bool is_last = std::ranges::count(graph_.outputs, output) > 0;
    const double factor = std::stod(choice(is_last ? "encoding" : "inner", "1"));
    const Node* reader = Uses(graph_).sole_reader(output);
    const bool implies_clamp = case_.knobs.contains("clamp") && reader != nullptr && reader->as<Clamp>() != nullptr;
    const Encoding result = fitted(implies_clamp ? reader->outputs[0] : output, factor);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() == DType::F32 && !inputs[i].encoding()) inputs[i] = operand(node, i, inputs, result);
    }
    const Vars results = inputs[0].builder().add_node(node.op, inputs);
    const bool is_rescaled = (factor != 1 || implies_clamp) && node.outputs.size() == 1;
    if (results[0].dtype() == DType::F32 && node.as<Cast>() == nullptr && (!results[0].encoding() || is_rescaled))
      results[0].builder().set_encoding(results[0], result);
    return results;
  }

 private:
  std::string choice(const std::string& knob, const std::string& otherwise = "") const {
    return case_.knobs.contains(knob) ? case_.get(knob) : otherwise;
  }

  /// An exponential saturates, as it would in a model that has a use for it.
  Range seen(ValueId id) const {
    constexpr double kLargest = 1e6;
    const Range range = range_of(values_[id].to_vector<float>());
    return {std::max(range.min, -kLargest), std::min(range.max, kLargest)};
  }

  Encoding fitted(ValueId id, double factor = 1) const {
    const Range range = {seen(id).min * factor, seen(id).max * factor};
    if (choice("levels") == "symmetric") return fit_symmetric(range.magnitude(), *grid_, grid_->max / 2);

    if (choice("levels") != "signed") return fit_range(range, *grid_);
    return grid_ == kUnsigned8 ? fit_range(range, {DType::I8, INT8_MIN, INT8_MAX})
                               : fit_symmetric(range.magnitude(), {DType::I16, INT16_MIN, INT16_MAX}, INT16_MAX);
  }

  Var rounded_weights(const Node& node, Var weights) const {
    const std::string kind = choice("weights");
    if (!grid_ && kind != "float") return weights;
    const std::map<std::string, Grid> grids = {
        {"4", kSigned4}, {"blocks", kBlockwise4}, {"2", {DType::I8, -2, 1}}, {"16", {DType::I16, -32767, 32767}}};
    // Only 4 bits serve beside 8-bit activations too, and older chips multiply no two 16-bit tensors.
    const bool is_offered =
        grids.contains(kind) && (grid_ == kUnsigned16 || kind == "4") && (kind != "16" || chip_.has_16x16());
    const quant::RoundedWeights rounded =
        quant::round_weights(graph_, node, is_offered ? grids.at(kind) : kSigned8, kind != "per_tensor", nullptr);
    return weights.builder().add_value({"", {DType::F32, weights.shape(), rounded.encoding}, rounded.levels});
  }

  Encoding as_second_operand(ValueId id) const {
    if (choice("factor") == "asymmetric") return fit_range(seen(id), kUnsigned8);
    if (grid_ == kUnsigned8) return fitted(id);
    if (choice("factor") == "signed" && chip_.has_16x16())
      return fit_symmetric(seen(id).magnitude(), {DType::I16, INT16_MIN, INT16_MAX}, INT16_MAX);
    return chip_.has_16x16() ? fit_symmetric(seen(id).magnitude(), kUnsigned16, kLargestSecondOperand16)
                             : fit_symmetric(seen(id).magnitude(), kUnsigned8, 127);
  }

  Var operand(const Node& node, size_t index, const Vars& inputs, const Encoding& result) {
    const ValueId id = node.inputs[index];
    const Var x = inputs[index];
    const bool has_factor =
        node.is_matmul_or_conv() || node.as<LayerNorm>() != nullptr || node.as<GroupNorm>() != nullptr;
    if (has_factor && index == 2 && x.is_constant()) {
      if (choice("bias") == "float" || !node.is_matmul_or_conv()) return x;
      // Only the bias gets the coarser scales that it needs.
      Encoding weights = *inputs[1].encoding();
      quant::make_room_for_bias(weights, *x.value().data, inputs[0].encoding()->scale());
      return x.builder().constant(*x.value().data,
                                  quant::encode_bias(x.size(0), inputs[0].encoding()->scale(), weights), "");
    }
    Encoding encoding = has_factor && index == 1 ? as_second_operand(id) : fitted(id);
    if (node.as<GridSample>() != nullptr && index == 1) encoding = fit_symmetric(2, *grid_, grid_->max / 2 + 1);
    if (x.is_constant())
      return x.builder().constant(*x.value().data, flow_of(node.op) == Flow::Joins ? result : encoding, "");
    const size_t position = std::ranges::find(graph_.inputs, id) - graph_.inputs.begin();
    if (position < sample_.size() && !quantized_.contains(id))
      sample_[position] = dequantize(quantize(sample_[position], encoding), encoding);
    return quantized_.try_emplace(id, requantize(x, encoding)).first->second;
  }

  const Graph& graph_;
  const Case& case_;
  const qnn::Chip& chip_;
  Tensors& sample_;
  std::optional<Grid> grid_;
  /// By value, in floats.
  Tensors values_;
  std::map<ValueId, Var> quantized_;
};

}  // namespace

Graph encode(const Graph& graph, const Case& chosen, const qnn::Chip& chip, Tensors& sample) {
  return rewrite(graph, Encoder(graph, chosen, chip, sample));
}

}  // namespace hexcast::conformance
