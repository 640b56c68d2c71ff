#include "hexcast/compiler/conversions.h"

#include "hexcast/compiler/operand_encodings.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/float32_nodes.h"
#include "hexcast/passes/masks.h"
#include "hexcast/passes/passes.h"
#include "hexcast/passes/windows.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::Fault;
using passes::reach_of;

/// Whether the encoding saturates at the clamp's bounds by itself.
bool implies(const Encoding& encoding, const Clamp& clamp) {
  const double slack = encoding.scale() / 2;
  const bool fills_storage = encoding.grid.bits() == 8 * static_cast<int>(size_of(encoding.grid.storage));
  return fills_storage && encoding.lowest() >= clamp.min - slack && encoding.highest() <= clamp.max + slack;
}

/// The 16-bit encoding that holds each level of an 8-bit one exactly.
Encoding widened(const Encoding& narrow) {
  return {kUnsigned16, {narrow.scale() / 256}, {(narrow.zero_point() - narrow.grid.min) * 256}};
}

bool is_wide_max_pool(const Node& node, Var image) {
  constexpr int64_t kWidest = 768;
  const auto* pool = node.as<Pool>();
  return pool != nullptr && pool->kind == Pool::Kind::Max && image.encoding()->grid.bits() <= 8 &&
         image.size(-2) > kWidest;
}

bool is_8_bit_symmetric(const Encoding& weights) {
  const auto is_zero = [](int32_t zero_point) { return zero_point == 0; };
  return weights.grid.storage == DType::I8 && weights.grid.max == kSigned8.max &&
         std::ranges::all_of(weights.zero_points, is_zero);
}

class Converter {
 public:
  Converter(const Graph& graph, const qnn::Chip& chip, passes::Workarounds workarounds)
      : graph_(graph), chip_(chip), workarounds_(workarounds) {}

  Replacement operator()(const Node& node, Vars inputs) const {
    const Type& output = graph_.type(node.outputs[0]);
    if (node.as<Requantize>() != nullptr) return {};
    const std::optional<Encoding> first = first_encoding(node, inputs);
    if (!first && keeps_integer_weights(node, inputs)) return compute_in_floats(graph_, node, inputs, true);
    if (!first) return compute_in_floats(graph_, node, inputs);
    if (const auto* clamp = node.as<Clamp>(); clamp != nullptr && first == output.encoding && implies(*first, *clamp))
      return with_implied_clamp(inputs[0], *clamp);
    // Fused with a convolution, the PReLU would see the negative values that this encoding is meant to clip.
    if (node.applies(kPrelu) && first->lowest() >= 0 && inputs[0].shape() == output.shape &&
        workarounds_.avoid(Fault::kSkippedSaturation))
      return requantize(inputs[0], output.encoding);

    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() == DType::F32) inputs[i] = operand(node, i, inputs[i], *first);
    }
    if (node.as<Softmax>() != nullptr && output.encoding->grid.bits() <= 8 &&
        workarounds_.avoid(Fault::kSoftmaxAt8Bits))
      return softmax_at_16_bits(node, inputs[0], *output.encoding);
    if (node.as<LayerNorm>() != nullptr && output.encoding->grid.bits() <= 8 && output.shape.back() % 8 != 0 &&
        workarounds_.avoid(Fault::kLayerNormAt8Bits))
      return layer_norm_at_16_bits(node, inputs, *output.encoding);
    if (is_wide_max_pool(node, inputs[0]) && workarounds_.avoid(Fault::kWideMaxPool))
      return compute_in_floats(graph_, node, inputs);
    avoid_faulty_operands(node, inputs);
    Op op = node.op;
    if (auto* conv = std::get_if<Conv>(&op);
        conv != nullptr && inputs[1].encoding()->grid.bits() > 8 && workarounds_.avoid(Fault::kDilatedWideWeights))
      passes::undilate_cheaply(*conv, inputs[0], inputs[1]);
    if (node.applies(kSub) && inputs[1].is_constant() && first->grid == kUnsigned16 &&
        workarounds_.avoid(Fault::kSubtractedConstant)) {
      op = Binary{&kAdd};
      inputs[1] = negated(inputs[1]);
    }
    Vars results = inputs[0].builder().add_node(op, inputs);
    if (output.encoding && (!results[0].encoding() || !workarounds_.avoid(Fault::kMoveCopiesIntegers))) {
      results[0].builder().set_encoding(results[0], computed_encoding(node, *first, *output.encoding));
    }
    results[0] = in_wanted_encoding(node, results[0], output.encoding);
    return results;
  }

 private:
  /// A plain conversion between an average pool and a convolution gives wrong values, so a clamp does the converting.
  Var in_wanted_encoding(const Node& node, Var result, const std::optional<Encoding>& wanted) const {
    const bool is_average = node.as<Pool>() != nullptr && node.as<Pool>()->kind == Pool::Kind::Average;
    if (!is_average || result.encoding() == wanted) return requantize(result, wanted);
    const Var clamped = result.builder().add(Clamp{wanted->lowest(), wanted->highest()}, {result});
    result.builder().set_encoding(clamped, wanted);
    return clamped;
  }

  /// Qualcomm's compiler may drop a conversion between encodings of the same bit width,
  /// so the clamp does the converting.
  Var with_implied_clamp(Var x, const Clamp& op) const {
    if (x.made_by<Requantize>() == nullptr || !workarounds_.avoid(Fault::kSkippedSaturation)) return x;
    const Var source = x.operand(0);
    if (!source.encoding() || source.encoding()->grid.bits() != x.encoding()->grid.bits() ||
        implies(*source.encoding(), op))
      return x;
    const Var clamped = x.builder().add(op, {source});
    x.builder().set_encoding(clamped, x.encoding());
    return clamped;
  }

  void avoid_faulty_operands(const Node& node, Vars& inputs) const {
    if (node.is_matmul_or_conv() && inputs[1].is_constant() && chip_.arch < 73 &&
        workarounds_.avoid(Fault::kTwoBitWeights))
      inputs[1] = with_4_bits_or_more(inputs[1]);
    if (passes::is_gelu(node) && workarounds_.avoid(Fault::kGeluBelowZero)) inputs[0] = as_gelu_input(inputs[0]);
    if (node.op == Op(Softmax{}) && workarounds_.avoid(Fault::kFineSoftmaxInput))
      inputs[0] = converted(inputs[0], no_finer_at_16_bits(*inputs[0].encoding(), passes::kFinestSoftmaxInput));
    const std::optional<Encoding>& output = graph_.type(node.outputs[0]).encoding;
    if (node.as<Concat>() != nullptr && workarounds_.avoid(Fault::kUniformCatConstant) &&
        is_uniform_constant(inputs.back()))
      inputs.back() = in_own_encoding(inputs.back(), *output);
    if (const auto* cat = node.as<Concat>(); cat != nullptr && workarounds_.avoid(Fault::kShiftBeforeSum) &&
                                             is_token_axis_at_16_bits(graph_.type(node.outputs[0]), cat->axis) &&
                                             is_uniform_constant(inputs[0])) {
      const bool is_zero = range_of(inputs[0]).magnitude() == 0;
      inputs[0] = is_zero ? converted(inputs[0], encoding_of_zeros(*output)) : in_own_encoding(inputs[0], *output);
    }
    if (node.is_matmul_or_conv() && inputs.size() == 3 && inputs[1].is_constant() && inputs[2].is_constant())
      suit_bias(inputs);
    if (const auto* op = node.as<Binary>();
        op != nullptr && op->function->gives_bool && workarounds_.avoid(Fault::kUnlikeComparison))
      inputs[1] = as_threshold(inputs[1], *op->function, *inputs[0].encoding());
  }

  void suit_bias(Vars& inputs) const {
    const Encoding& input = *inputs[0].encoding();
    if (workarounds_.avoid(Fault::kLargeBias))
      inputs[1] = with_least_scales(inputs[1], scales_for_bias(inputs[2], input));
    if (inputs[1].encoding()->axis && workarounds_.avoid(Fault::kBiasScale))
      inputs[2] = as_bias_by_channel(inputs[2], input, *inputs[1].encoding());
  }

  Encoding softmax_encoding(const Softmax& op, Encoding wanted) const {
    if (workarounds_.avoid(Fault::kSoftmaxZeroPoint)) wanted.zero_points = {op.log ? wanted.grid.max : wanted.grid.min};
    return op.log && workarounds_.avoid(Fault::kFineLogSoftmaxOutput) ? no_finer_at_16_bits(wanted, 0x1p-14F) : wanted;
  }

  /// The NPU's 8-bit softmax is coarse, so a 16-bit softmax between two conversions replaces it.
  Var softmax_at_16_bits(const Node& node, Var scores, const Encoding& wanted) const {
    const Encoding input = no_finer_at_16_bits(widened(*scores.encoding()), passes::kFinestSoftmaxInput);
    const Var result = scores.builder().add(node.op, {requantize(scores, input)});
    result.builder().set_encoding(result, softmax_encoding(*node.as<Softmax>(), widened(wanted)));
    return requantize(result, wanted);
  }

  Var layer_norm_at_16_bits(const Node& node, Vars inputs, const Encoding& wanted) const {
    inputs[0] = requantize(inputs[0], widened(*inputs[0].encoding()));
    inputs[1] = as_second_operand(inputs[1], chip_, workarounds_);
    const Var result = inputs[0].builder().add(node.op, inputs);
    result.builder().set_encoding(result, widened(wanted));
    return requantize(result, wanted);
  }

  /// Returns the output encoding in which the NPU computes a node correctly. The result is then converted to `wanted`.
  Encoding computed_encoding(const Node& node, const Encoding& input, const Encoding& wanted) const {
    const bool is_too_fine = (node.as<Pool>() != nullptr && wanted.scale() < input.scale()) ||
                             (node.as<Resize>() != nullptr && 64 * wanted.scale() < input.scale());
    if (is_too_fine && input.grid == kUnsigned16 && workarounds_.avoid(Fault::kFineAveragePool)) return input;
    if (const auto* op = node.as<Softmax>()) return softmax_encoding(*op, wanted);
    // With a narrow input range, the node computes in floats, and needs no other encoding.
    const bool is_clipped_sine = passes::takes_angle(node) && wanted.grid == kUnsigned16 && reach_of(wanted) < 0.9 &&
                                 reach_of(input) >= passes::kNarrowRange;
    if (is_clipped_sine && workarounds_.avoid(Fault::kClippedFunction)) return fit_symmetric(2, kUnsigned16, 32768);
    if (!workarounds_.avoid(Fault::kFixedOutputEncoding)) return wanted;
    return passes::fixed_encoding(node, wanted.grid, {input.lowest(), input.highest()}).value_or(wanted);
  }

  /// The NPU multiplies fp16 activations with 8-bit weights.
  bool keeps_integer_weights(const Node& node, const Vars& inputs) const {
    return weight_channel_axis(graph_, node) && inputs[1].encoding() && is_8_bit_symmetric(*inputs[1].encoding()) &&
           node.placement != Unit::Cpu;
  }

  /// The encoding of the node's first quantized operand; empty if the node must compute in floats.
  std::optional<Encoding> first_encoding(const Node& node, const Vars& inputs) const {
    const Type& output = graph_.type(node.outputs[0]);
    if (node.placement == Unit::Cpu && flow_of(node.op) != Flow::Moves) return std::nullopt;
    if (output.dtype == DType::F32 && (!output.encoding || node.as<Cast>() != nullptr)) return std::nullopt;
    if ((node.is_matmul_or_conv() && !inputs[1].encoding()) || passes::tests_for_special_values(graph_, node))
      return std::nullopt;
    std::optional<Encoding> first;
    for (const Var input : inputs) {
      if (input.dtype() == DType::F32 && !input.encoding() && !input.is_constant()) return std::nullopt;
      if (!first) first = input.encoding();
    }
    return first;
  }

  Var operand(const Node& node, size_t index, Var x, const Encoding& first) const {
    const std::optional<Encoding>& output = graph_.type(node.outputs[0]).encoding;
    const bool has_factor =
        node.is_matmul_or_conv() || node.as<LayerNorm>() != nullptr || node.as<GroupNorm>() != nullptr;
    if (has_factor && index == 2) {
      const bool is_ready = x.encoding() && x.encoding()->grid.storage == DType::I32;
      return is_ready ? x : converted(x, fit_symmetric(range_of(x).magnitude(), kSigned32, 1 << 24));
    }
    const bool is_per_channel = x.encoding() && x.encoding()->axis;
    const bool may_be_per_channel = index == 1
                                        ? weight_channel_axis(graph_, node) == (is_per_channel ? x.encoding()->axis : 0)
                                        : node.as<Gather>() != nullptr;
    const Grid grid = output ? output->grid : first.grid;
    if (!x.encoding() || (is_per_channel && !may_be_per_channel)) x = converted(x, fit_range(range_of(x), grid));
    const Fault of_tiny_weights = first.grid.bits() > 8 ? Fault::kTinyWeights : Fault::kTinyWeightsAt8Bits;
    if (node.is_matmul_or_conv() && index == 1 && x.is_constant() && workarounds_.avoid(of_tiny_weights))
      x = with_least_scales(x, {static_cast<float>(passes::least_weight_scale(first, x.encoding()->grid, *output))});
    if (has_factor && index == 1) return first.grid.bits() > 8 ? as_second_operand(x, chip_, workarounds_) : x;
    // Only a cat rescales its inputs; the other joins copy their integers.
    if (flow_of(node.op) == Flow::Joins && node.as<Concat>() == nullptr) return converted(x, output);
    if (flow_of(node.op) == Flow::Moves || x.encoding()->grid.storage == grid.storage) return x;
    return converted(x, fit_range(range_of(x), grid));
  }

  const Graph& graph_;
  const qnn::Chip& chip_;
  passes::Workarounds workarounds_;
};

Graph dequantize_outputs(Graph graph) {
  const Uses uses(graph);
  std::vector<Node> added;
  for (ValueId& id : graph.outputs) {
    if (!graph.type(id).encoding) continue;
    Node& conversion = added.emplace_back(Node{Requantize{}, {id}, {graph.values.size()}, std::make_shared<Origin>()});
    if (const Node* producer = uses.producer(id)) {
      conversion.origin = producer->origin;
      conversion.placement = producer->placement;
    }
    graph.values.push_back({"", {DType::F32, graph.type(id).shape}});
    id = added.back().outputs[0];
  }
  graph.nodes.insert(graph.nodes.end(), added.begin(), added.end());
  return without_dead_code(graph);
}

}  // namespace

Vars compute_in_floats(const Graph& graph, const Node& node, Vars inputs, bool keep_weights) {
  for (Var& input : inputs) {
    if (keep_weights && &input == &inputs[1]) continue;
    input = converted(input, std::nullopt);
  }
  Vars results = inputs[0].builder().add_node(node.op, inputs);
  results[0] = requantize(results[0], graph.type(node.outputs[0]).encoding);
  return results;
}

Graph make_conversions_explicit(const Graph& graph, const qnn::Chip& chip, passes::Workarounds workarounds) {
  const Graph converted = rewrite(graph, Converter(graph, chip, workarounds));
  return passes::merge_duplicates(passes::fold_constants(dequantize_outputs(converted)));
}

}  // namespace hexcast::compiler
