#include "hexcast/quant/quantize.h"

#include <thread>

#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/balance.h"
#include "hexcast/quant/encodings.h"
#include "hexcast/quant/weights.h"

namespace hexcast::quant {
namespace {

using namespace ir;

class GraphQuantizer {
 public:
  GraphQuantizer(const Calibrated& model, const Choices& choices)
      : model_(model), graph_(model.graph()), options_(model.options()), encodings_(model, choices) {}

  Graph run() {
    Progress progress("Quantizing", graph_.nodes.size());
    return passes::merge_duplicates(rewrite(graph_, [&](const Node& node, const Vars& inputs) {
      progress.step();
      return quantize_node(node, inputs);
    }));
  }

 private:
  /// Each constant is quantized once for each encoding that its readers need, always from its floats.
  Var converted(Var x, const std::optional<Encoding>& encoding) {
    if (!x.is_constant() || !encoding) return requantize(x, encoding);
    Vars& known = constants_[x.id()];
    const auto found = std::ranges::find(known, encoding, &Var::encoding);
    return found != known.end() ? *found
                                : known.emplace_back(x.builder().constant(*x.value().data, encoding, x.value().name));
  }

  Var on_grid(const Node& node, const Vars& inputs, size_t index, const Grid& grid) {
    const Var x = inputs[index];
    return x.encoding() && x.encoding()->grid == grid ? x : converted(x, encodings_.on(node.inputs[index], grid));
  }

  /// Quantizes a layer's constant weights, and corrects its bias for the rounding error.
  void round_layer(const Node& node, Vars& inputs, const Grid& grid) {
    Builder& builder = inputs[0].builder();
    const RoundedWeights& rounded = model_.weights(node, grid);
    if (!rounded.bias_shifts.empty()) {
      std::vector<float> bias = rounded.bias_shifts;
      if (inputs.size() == 3) {
        std::ranges::transform(bias, inputs.back().value().data->values<float>(), bias.begin(), std::plus{});
        inputs.pop_back();
      }
      inputs.push_back(builder.constant(Tensor::of({std::ssize(bias)}, bias), inputs[1].value().name + "_bias"));
    }
    Encoding encoding = rounded.encoding;
    double least = options_.settings.epsilon;
    if (const std::optional<Encoding>& input = inputs[0].encoding()) {
      least =
          std::max(least, passes::least_weight_scale(*input, encoding.grid, *encodings_.own_encoding(node.outputs[0])));
      if (inputs.size() == 3) make_room_for_bias(encoding, *inputs[2].value().data, input->scale());
    }
    for (float& scale : encoding.scales) scale = std::max(scale, static_cast<float>(least));
    const Tensor levels =
        encoding == rounded.encoding ? rounded.levels : round_to_scales(rounded.reals, rounded.encoding, encoding);
    inputs[1] = builder.add_value({inputs[1].value().name, {DType::F32, inputs[1].shape(), encoding}, levels});
  }

  Vars matmul_or_conv_operands(const Node& node, Vars inputs, const Grid& grid) {
    inputs[0] = on_grid(node, inputs, 0, grid);
    const double input_scale = inputs[0].encoding()->scale();
    if (weight_channel_axis(graph_, node)) {
      round_layer(node, inputs, *encodings_.choice(node).scheme.weights);
    } else if (inputs[1].is_constant()) {
      inputs[1] =
          converted(inputs[1], encodings_.as_second_operand(range_of(inputs[1].value().data->values<float>()), grid));
    } else {
      inputs[1] =
          grid == kUnsigned8
              ? on_grid(node, inputs, 1, grid)
              : converted(inputs[1], encodings_.as_second_operand(encodings_.range_of(node.inputs[1], grid), grid));
    }
    if (inputs.size() == 3)
      inputs[2] = converted(inputs[2], encode_bias(inputs[2].size(0), input_scale, *inputs[1].encoding()));
    return inputs;
  }

  Vars operands(const Node& node, const Vars& inputs, const Grid& grid) {
    if (node.is_matmul_or_conv()) return matmul_or_conv_operands(node, inputs, grid);
    Vars result;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Var x = inputs[i];
      if (x.dtype() != DType::F32) {
        result.push_back(x);
      } else if (flow_of(node.op) == Flow::Joins) {
        result.push_back(converted(x, encodings_.own_encoding(node.outputs[0])));
      } else if (node.as<LayerNorm>() != nullptr && i > 0) {
        const Range range = encodings_.range_of(node.inputs[i], grid);
        result.push_back(converted(x, i == 1 ? encodings_.as_second_operand(range, grid)
                                             : fit_symmetric(range.magnitude(), kSigned32, 1 << 24)));
      } else if (is_row_table(node) && options_.settings.per_channel_embedding) {
        result.push_back(converted(x, encode_weights(*x.value().data, 0, kSigned8)));
      } else {
        result.push_back(on_grid(node, inputs, i, grid));
      }
    }
    return result;
  }

  bool is_row_table(const Node& node) const {
    return node.op == Op(Gather{0}) && graph_.is_constant(node.inputs[0]) && graph_.type(node.inputs[0]).rank() == 2;
  }

  /// Adds the node in floats, and sets its placement.
  /// The compiler then does not give it the encodings of its neighbours.
  Vars in_floats(const Node& node, Vars inputs) {
    const Choice& choice = encodings_.choice(node);
    for (Var& input : inputs) input = requantize(input, std::nullopt);
    if (weight_channel_axis(graph_, node) && !choice.on_cpu) {
      if (choice.scheme.weights) round_layer(node, inputs, *choice.scheme.weights);
      if (!choice.scheme.weights)
        inputs[1] = inputs[1].builder().constant(round_to_fp16(*inputs[1].value().data), inputs[1].value().name);
    }
    inputs[0].builder().set_placement(choice.on_cpu ? Unit::Cpu : Unit::Fp16);
    return inputs[0].builder().add_node(node.op, inputs);
  }

  Replacement quantize_node(const Node& node, const Vars& inputs) {
    const ValueId output = node.outputs[0];
    const bool on_cpu = encodings_.choice(node).on_cpu;
    if (!on_cpu && (node.as<Cast>() != nullptr || model_.sharing().stays_float[output])) return {};
    std::optional<Grid> grid = encodings_.grid_of(node);
    if (!on_cpu && model_.sharing().source[output] != output && !model_.float_regions().in_fp16.contains(&node)) {
      // A move keeps whatever encoding its values have.
      if (inputs[0].encoding() || !encodings_.own_encoding(output)) return {};
      grid = encodings_.own_encoding(output)->grid;
    }
    if (!grid) return in_floats(node, inputs);

    Builder& builder = inputs[0].builder();
    const Vars results = builder.add_node(node.op, operands(node, inputs, *grid));
    if (results[0].dtype() == DType::F32 && !results[0].encoding()) {
      builder.set_encoding(results[0],
                           is_row_table(node) ? encodings_.on(node.inputs[0], *grid) : encodings_.own_encoding(output));
    }
    return results;
  }

  const Calibrated& model_;
  const Graph& graph_;
  const Options& options_;
  Encodings encodings_;
  std::map<ValueId, Vars> constants_;
};

/// The search for a target has 8-bit weights or more, and widens the layers that need it.
MomentsMeter::Effort effort_for(const Options& options, const Choices& choices) {
  const bool has_narrow_weights =
      options.scheme.has_narrow_weights() || std::ranges::any_of(choices, &Scheme::has_narrow_weights, &Choice::scheme);
  return options.mixes_activations() && !has_narrow_weights ? MomentsMeter::Effort::Quick : MomentsMeter::Effort::Full;
}

}  // namespace

Calibrated::Calibrated(const Graph& graph, const Samples& samples, Options options, Memo memo, const Choices& expected)
    : options_(std::move(options)),
      graph_(options_.refine && options_.settings.per_channel ? balance_channels(graph, samples, options_, memo)
                                                              : graph),
      sharing_(find_sharing(graph_)),
      shared_(memo.shared) {
  if (shared_ != nullptr) layer_keys_ = keys_of_layers(graph_);
  // Scaling channels changes the graph, and the memo refers to values by id, so the digest must cover both.
  for (const Node& node : graph_.nodes) memo.source.add(node.origin->channel_scales, node.inputs, node.outputs);
  // Only plain rounding can run during calibration, as refined rounding needs the samples' moments. Weights that are
  // left when calibration ends are rounded later, on all threads.
  std::jthread rounder;
  if (!expected.empty() && !options_.refine && thread_count() > 1)
    rounder = std::jthread([&](const std::stop_token& stop) { round_ahead(expected, stop); });
  std::optional<MomentsMeter> meter;
  if (options_.refine) meter.emplace(graph_, samples, effort_for(options_, expected), weights_for_statistics(options_));
  ranges_ = calibrate(graph_, sharing_, samples, options_, memo, meter ? meter->listener() : Listener());
  if (options_.allows_floats) float_regions_ = find_float_regions(graph_, sharing_, ranges_, options_);
  if (!float_regions_.picks.empty()) sharing_ = find_sharing(graph_, float_regions_.picks);
  widen_joins(graph_, sharing_, ranges_.narrow);
  widen_joins(graph_, sharing_, ranges_.wide);
  if (meter) moments_ = meter->finish(memo);
}

void Calibrated::round_ahead(const Choices& choices, const std::stop_token& stop) const {
  const ContextScope alone({.threads = 1});
  try {
    for (size_t i = 0; i < choices.size() && !stop.stop_requested(); ++i) {
      const std::optional<Grid>& grid = choices[i].scheme.weights;
      if (grid && !choices[i].on_cpu && weight_channel_axis(graph_, graph_.nodes[i])) weights(graph_.nodes[i], *grid);
    }
  } catch (const std::exception&) {
    // The caller meets the same failure when it asks for these weights.
    return;
  }
}

const RoundedWeights& Calibrated::weights(const Node& layer, const Grid& grid) const {
  const auto key = std::pair(layer.outputs[0], grid.max);
  if (weights_.contains(key)) return weights_.at(key);
  const auto round = [&] {
    const auto moments = moments_.find(layer.outputs[0]);
    return round_weights(graph_, layer, grid, options_.settings.per_channel,
                         moments != moments_.end() ? moments->second.get() : nullptr);
  };
  if (shared_ == nullptr) return weights_[key] = round();
  const auto shared_key = std::pair(layer_keys_.at(layer.outputs[0]), grid.max);
  if (!shared_->rounded.contains(shared_key)) shared_->rounded.emplace(shared_key, round());
  return shared_->rounded.at(shared_key);
}

Graph quantize(const Calibrated& model, const Choices& choices) {
  Graph quantized = GraphQuantizer(model, choices).run();
  verify(quantized);
  return quantized;
}

Graph quantize(const Graph& graph, const Samples& samples, const Options& options) {
  return quantize(Calibrated(graph, samples, options), Choices(graph.nodes.size(), {options.scheme}));
}

}  // namespace hexcast::quant
