#include "hexcast/quant/quantize.h"

#include <map>
#include <ranges>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/weights.h"

namespace hexcast::quant {
namespace {

using namespace ir;

class Quantizer {
 public:
  Quantizer(const Graph& graph, const Samples& samples, const Options& options)
      : graph_(graph),
        options_(options),
        uses_(graph),
        sharing_(find_sharing(graph)),
        ranges_(calibrate(graph, sharing_, samples, options)),
        encodings_(graph.values.size()) {
    widen_joins();
    // A source may take its consumer's encoding, so consumers come first.
    for (const Node& node : std::views::reverse(graph.nodes)) choose_encoding(node.outputs[0]);
    for (const ValueId id : graph.inputs) choose_encoding(id);
  }

  Graph run() {
    return passes::merge_duplicates(
        rewrite(graph_, [&](const Node& node, const Vars& inputs) { return quantize_node(node, inputs); }));
  }

 private:
  Range& range_of(ValueId id) { return ranges_[sharing_.source[id]]; }

  /// Whatever the observer, a cat holds all that its inputs can. A buffer has one range, before and after a call.
  void widen_joins() {
    const auto cover = [&](ValueId whole, ValueId part) {
      range_of(whole) = {std::min(range_of(whole).min, range_of(part).min),
                         std::max(range_of(whole).max, range_of(part).max)};
    };
    for (const Node& node : graph_.nodes) {
      if (node.as<Concat>() == nullptr) continue;
      for (const ValueId id : node.inputs) cover(node.outputs[0], id);
    }
    for (size_t i = 0; i < graph_.initial_state.size(); ++i) {
      const ValueId before = graph_.inputs[graph_.user_input_count() + i];
      const ValueId after = graph_.outputs[graph_.user_output_count() + i];
      cover(before, after);
      cover(after, before);
    }
  }

  bool is_wide() const { return options_.scheme.activations == kUnsigned16; }

  Encoding as_activation(Range range, double least_scale = 0) const {
    const Grid& grid = options_.scheme.activations;
    least_scale = std::max(least_scale, options_.least_scale);
    if (!options_.symmetric_activations) return fit_range(range, grid, least_scale);
    return fit_symmetric(range.magnitude(), grid, grid.max / 2, least_scale);
  }

  Encoding fit_source(ValueId id) const {
    const Grid& grid = options_.scheme.activations;
    if (const Node* producer = uses_.producer(id)) {
      if (const std::optional<Encoding> fixed = passes::fixed_encoding(*producer, grid)) return *fixed;
    }
    const Encoding finest = as_activation(ranges_[id]);
    if (!sharing_.keeps_whole_numbers[id]) return finest;
    // One level to spare, as the zero point is rounded.
    const double least = finest.scale() * (1 + 1.0 / grid.max);
    return as_activation(ranges_[id], std::exp2(std::ceil(std::log2(least))));
  }

  /// The second operand of a product, or a layer norm's gain. Beside 16 bits, the NPU needs it symmetric.
  Encoding as_factor(Range range) const {
    if (!is_wide()) return as_activation(range);
    if (options_.has_16x16)
      return fit_symmetric(range.magnitude(), kUnsigned16, kLargestFactor16, options_.least_scale);
    return fit_symmetric(range.magnitude(), kUnsigned8, kUnsigned8.max / 2, options_.least_scale);
  }

  void choose_encoding(ValueId id) {
    if (graph_.type(id).dtype != DType::F32 || sharing_.source[id] != id) return;
    encodings_[id] = fit_source(id);
    const Node* consumer = sharing_.sole_consumer[id];
    if (consumer == nullptr || graph_.type(consumer->outputs[0]).dtype != DType::F32) return;
    const bool is_join = uses_.producer(id) != nullptr && flow_of(uses_.producer(id)->op) == Flow::Joins;
    if (flow_of(consumer->op) == Flow::Joins || (is_clamped(sharing_, id) && !is_join)) {
      encodings_[id] = encodings_[consumer->outputs[0]];
    } else if (consumer->is_product() && sharing_.source[consumer->inputs[1]] == id && options_.has_16x16) {
      encodings_[id] = as_factor(ranges_[id]);
    }
  }

  /// Each constant is quantized once for each encoding that its readers need, always from its floats.
  Var converted(Var x, const std::optional<Encoding>& encoding) {
    if (!x.is_constant()) return requantize(x, encoding);
    Vars& known = constants_[x.id()];
    const auto found = std::ranges::find(known, encoding, &Var::encoding);
    return found != known.end() ? *found
                                : known.emplace_back(x.builder().constant(*x.value().data, encoding, x.value().name));
  }

  /// An input in its own encoding. Graph inputs, and casts from other types, arrive as floats.
  Var own(const Node& node, const Vars& inputs, size_t index) {
    const ValueId id = node.inputs[index];
    const Var x = inputs[index];
    if (x.dtype() != DType::F32 || (x.encoding() && !x.is_constant())) return x;
    return converted(x, x.is_constant() ? fit_source(id) : encodings_[sharing_.source[id]]);
  }

  Vars product_operands(const Node& node, Vars inputs) {
    inputs[0] = own(node, inputs, 0);
    const double input_scale = inputs[0].encoding()->scale();
    const bool has_fixed_bias = inputs.size() == 3 && inputs[2].is_constant();
    std::optional<int64_t> axis = weight_channel_axis(graph_, node);
    if (axis) {
      if (!options_.per_channel) axis.reset();
      const double floor =
          passes::least_weight_scale(*inputs[0].encoding(), options_.scheme.weights, *encodings_[node.outputs[0]]);
      std::vector<double> least = {std::max(options_.least_scale, floor)};
      if (has_fixed_bias)
        least = least_weight_scales(*inputs[2].value().data, input_scale, axis ? inputs[1].size(*axis) : 1, least[0]);
      inputs[1] = converted(inputs[1], encode_weights(*inputs[1].value().data, axis, options_.scheme.weights, least));
    } else {
      const Range range =
          inputs[1].is_constant() ? ir::range_of(inputs[1].value().data->values<float>()) : range_of(node.inputs[1]);
      Encoding encoding = is_wide() || inputs[1].is_constant() ? as_factor(range) : *own(node, inputs, 1).encoding();
      if (has_fixed_bias)
        encoding.scales[0] =
            static_cast<float>(least_weight_scales(*inputs[2].value().data, input_scale, 1, encoding.scale())[0]);
      inputs[1] = converted(inputs[1], encoding);
    }
    if (inputs.size() == 3)
      inputs[2] = converted(inputs[2], encode_bias(inputs[2].size(0), input_scale, *inputs[1].encoding()));
    return inputs;
  }

  Vars operands(const Node& node, const Vars& inputs) {
    if (node.is_product()) return product_operands(node, inputs);
    Vars result;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Var x = inputs[i];
      const Range range = range_of(node.inputs[i]);
      if (x.dtype() != DType::F32) {
        result.push_back(x);
      } else if (flow_of(node.op) == Flow::Joins) {
        result.push_back(converted(x, encodings_[node.outputs[0]]));
      } else if (node.as<LayerNorm>() != nullptr && i > 0) {
        constexpr Grid kBias = {DType::I32, INT32_MIN, INT32_MAX};
        result.push_back(converted(x, i == 1 ? as_factor(range) : fit_symmetric(range.magnitude(), kBias, 1 << 24)));
      } else if (is_row_table(node) && options_.per_channel_embedding) {
        result.push_back(
            converted(x, encode_weights(*x.value().data, 0, find_scheme("8a8w").weights, {options_.least_scale})));
      } else {
        result.push_back(own(node, inputs, i));
      }
    }
    return result;
  }

  bool is_row_table(const Node& node) const {
    return node.op == Op(Gather{0}) && graph_.is_constant(node.inputs[0]) && graph_.type(node.inputs[0]).rank() == 2;
  }

  Replacement quantize_node(const Node& node, const Vars& inputs) {
    const ValueId output = node.outputs[0];
    if (node.as<Cast>() != nullptr || sharing_.stays_float[output]) return {};
    Builder& builder = inputs[0].builder();
    const Vars results = builder.add_node(node.op, operands(node, inputs));
    if (results[0].dtype() == DType::F32 && !results[0].encoding()) {
      builder.set_encoding(results[0],
                           is_row_table(node) ? as_activation(ranges_[node.inputs[0]]) : encodings_[output]);
    }
    return results;
  }

  const Graph& graph_;
  const Options& options_;
  Uses uses_;
  Sharing sharing_;
  Ranges ranges_;
  /// By source.
  std::vector<std::optional<Encoding>> encodings_;
  std::map<ValueId, Vars> constants_;
};

}  // namespace

Graph quantize(const Graph& graph, const Samples& samples, const Options& options) {
  Graph quantized = Quantizer(graph, samples, options).run();
  verify(quantized);
  return quantized;
}

}  // namespace hexcast::quant
