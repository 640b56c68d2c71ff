#include "hexcast/analysis/probe.h"

#include <map>

#include "hexcast/analysis/twin.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/text.h"
#include "hexcast/engine/engine.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/masks.h"
#include "hexcast/passes/output_parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::analysis {
namespace {

using namespace ir;

std::span<const float> floats(const Tensor& tensor) { return tensor.values<float>(); }

/// Returns the bounds beyond which the node's only reader gives the same result for all values.
/// That reader may be a clamp, a gate, or a sum that saturates.
Clamp following_clamp(const Graph& graph, const Uses& uses, const Node& node) {
  ValueId id = node.outputs[0];
  const Node* next = uses.sole_reader(id);
  while (next != nullptr && (flow_of(next->op) == Flow::Moves || next->as<Requantize>() != nullptr)) {
    id = next->outputs[0];
    next = uses.sole_reader(id);
  }
  if (next == nullptr) return {};
  if (passes::is_gate(*next)) return {passes::kLowestGated, kInfinity};
  if (next->applies(kAdd)) {
    const std::optional<Encoding>& sum = graph.type(next->outputs[0]).encoding;
    const std::optional<Encoding>& other = graph.type(next->inputs[next->inputs[0] == id ? 1 : 0]).encoding;
    if (sum && other) return {sum->lowest() - other->highest(), kInfinity};
  }
  return next->as<Clamp>() != nullptr ? *next->as<Clamp>() : Clamp();
}

/// Masked scores saturate on purpose, so values below this floor are left out of a layer's figures.
float floor_of(const passes::Masks& masks, const Node& node) {
  return masks.feeds_softmax[node.outputs[0]] ? passes::Masks::kThreshold : std::numeric_limits<float>::lowest();
}

/// Returns the tensor's own name if the float model has it.
/// A conversion takes the name of its first reader that computes.
std::string name_in_model(const Graph& graph, const Uses& uses, const Node& node, const std::set<std::string>& names) {
  for (const Node* each = &node; each != nullptr;) {
    const std::string& name = graph.values[each->outputs[0]].name;
    const bool counts = each == &node || flow_of(each->op) != Flow::Moves;
    if (counts && each->as<Requantize>() == nullptr && names.contains(name)) return name;
    const std::vector<const Node*>& readers = uses.readers(each->outputs[0]);
    each = readers.empty() ? nullptr : readers.front();
  }
  return "";
}

/// Whether a value holds the elements of one of the graph's inputs.
bool is_input(const Uses& uses, ValueId id) {
  const Node* producer = uses.producer(id);
  return producer == nullptr || (flow_of(producer->op) == Flow::Moves && is_input(uses, producer->inputs[0]));
}

size_t affordable_samples(const Graph& graph, size_t layer_count) {
  constexpr double kBudget = 4e12;
  const double samples = kBudget / (engine::work_of(graph) / 2 * static_cast<double>(std::max<size_t>(layer_count, 1)));
  return samples < 0.1 ? 0 : static_cast<size_t>(std::clamp(samples, 1.0, 1e3));
}

void add_to_histogram(std::span<const float> values, float floor, Histogram& histogram) {
  constexpr size_t kBins = 60;
  constexpr size_t kMostCounted = 200'000;
  histogram.counts.resize(kBins);
  const size_t stride = (values.size() / kMostCounted) | 1U;
  for (size_t i = 0; i < values.size() && histogram.high > histogram.low; i += stride) {
    if (!(values[i] >= floor) || std::isinf(values[i])) continue;
    const double bin = (values[i] - histogram.low) / (histogram.high - histogram.low) * kBins;
    ++histogram.counts[static_cast<size_t>(std::clamp(bin, 0.0, kBins - 1.0))];
  }
}

/// The sums for one layer over the samples.
struct Tally {
  const Node* node;
  Clamp clamp;
  float floor;
  bool has_weights;
  Layer layer;
  Agreement effect;
  Agreement weight_effect = effect;
  Agreement activation_effect = effect;
  Energy accumulated = {};
  Energy own = {};
  Energy weights = {};
  Energy activations = {};
  Energy clipping = {};
  Range seen = {};
};

class Prober {
 public:
  Prober(const Graph& float_model, const Graph& quantized, Depth depth, Rows rows)
      : graph_(passes::lay_out(quantized)), depth_(depth) {
    const Graph twin = passes::lay_out(float_twin(quantized, float_model));
    std::map<std::string, Shape> twin_shapes;
    for (const Value& value : twin.values) twin_shapes[value.name] = value.type.shape;
    const Uses uses(graph_);
    const passes::Masks masks = passes::find_masks(graph_);
    const Agreement agreement(passes::label_output_parts(quantized), rows);
    std::set<std::string> model_names;
    for (const Node& node : float_model.nodes) model_names.insert(float_model.values[node.outputs[0]].name);
    std::set<std::string> names;
    for (const Node* node : find_layers(graph_)) {
      const Value& output = graph_.values[node->outputs[0]];
      if (twin_shapes[output.name] != output.type.shape) continue;
      if (depth == Depth::WeightEffects && !weight_channel_axis(graph_, *node)) continue;

      const bool has_weights = std::ranges::any_of(
          node->inputs, [&](ValueId id) { return graph_.is_constant(id) && graph_.type(id).dtype == DType::F32; });
      names.insert(output.name);
      positions_[output.name] = tallies_.size();
      tallies_.push_back({node, following_clamp(graph_, uses, *node), floor_of(masks, *node), has_weights,
                          describe_layer(graph_, uses, *node), agreement});
      tallies_.back().layer.rule_tensor = name_in_model(graph_, uses, *node, model_names);
    }
    exact_.emplace(twin, names);
    reference_.emplace(twin);
    if (depth == Depth::Everything) rounded_.emplace(graph_, names);
  }

  std::vector<Layer> run(const std::vector<Tensors>& samples) {
    const size_t probed = affordable_samples(graph_, tallies_.size() * (depth_ == Depth::SeparateEffects ? 2 : 1));
    const size_t count =
        depth_ == Depth::Everything ? samples.size() : std::min(samples.size(), std::max<size_t>(probed, 1));
    Progress progress("Probing layers", count * tallies_.size());
    for (size_t sample = 0; sample < count; ++sample) {
      std::map<std::string, Tensor> quantized;
      if (rounded_)
        rounded_->run(samples[sample], [&](const std::string& name, const Tensor& y) { quantized[name] = y.clone(); });
      outputs_ = reference_->run(samples[sample]);
      exact_->run(samples[sample], [&](const std::string& name, const Tensor& y) {
        Tally& tally = tallies_[positions_.at(name)];
        const Tensor weighted =
            tally.has_weights && depth_ != Depth::ActivationEffects ? exact_->recompute(graph_, *tally.node) : y;
        if (rounded_ || probed == 0) add_local_errors(tally, y, weighted, rounded_ ? quantized.at(name) : y);
        if (sample < probed) add_effects(tally, y, weighted);
        progress.step();
      });
    }
    std::vector<Layer> layers;
    for (const Tally& tally : tallies_) layers.push_back(finish(tally));
    return layers;
  }

 private:
  Tensor rounded(const Tally& tally, const Tensor& y) const {
    const std::optional<Encoding>& encoding = graph_.type(tally.node->outputs[0]).encoding;
    if (!encoding) return round_to_fp16(y);
    Tensor result = y.clone();
    engine::round_to_encoding(result, *encoding);
    return result;
  }

  static Tensor clamped(const Tensor& y, double min, double max) {
    Tensor result(DType::F32, y.shape());
    kernels::clamp(floats(y).data(), y.size(), static_cast<float>(min), static_cast<float>(max),
                   result.mutable_values<float>().data());
    return result;
  }

  void add_local_errors(Tally& tally, const Tensor& y, const Tensor& weighted, const Tensor& quantized) const {
    const Tensor wanted = clamped(y, tally.clamp.min, tally.clamp.max);
    const auto add = [&](Energy& energy, const Tensor& found) {
      energy.add(floats(wanted), floats(clamped(found, tally.clamp.min, tally.clamp.max)), tally.floor);
    };
    add(tally.accumulated, quantized);
    add(tally.activations, rounded(tally, y));
    if (tally.has_weights) add(tally.weights, weighted);
    if (tally.has_weights) add(tally.own, rounded(tally, weighted));
    const auto [lowest, highest] = tally.layer.range.value_or(std::pair(0, 0));
    if (tally.layer.range) add(tally.clipping, clamped(y, lowest, highest));

    const kernels::Extremes extremes = kernels::find_extremes(floats(wanted), -tally.floor);
    tally.seen = hull(tally.seen, {extremes.min, extremes.max});
    Histogram& histogram = tally.layer.histogram;
    if (histogram.counts.empty()) histogram = {std::min(tally.seen.min, lowest), std::max(tally.seen.max, highest)};
    add_to_histogram(floats(wanted), tally.floor, histogram);
  }

  void add_effects(Tally& tally, const Tensor& y, const Tensor& weighted) {
    const auto add = [&](Agreement& effect, const Tensor& stand_in) {
      effect.add_sample(outputs_, exact_->finish_with(stand_in));
    };
    if (depth_ == Depth::Everything) return add(tally.effect, rounded(tally, weighted));
    if (depth_ != Depth::WeightEffects) add(tally.activation_effect, rounded(tally, y));
    if (depth_ != Depth::ActivationEffects && weight_channel_axis(graph_, *tally.node))
      add(tally.weight_effect, weighted);
  }

  Layer finish(const Tally& tally) const {
    Layer layer = tally.layer;
    layer.seen = {tally.seen.min, tally.seen.max};
    if (tally.activations.count > 0) {
      const Energy& all = tally.activations;
      layer.accumulated = tally.accumulated.sqnr_db();
      layer.own = layer.activations = all.sqnr_db();
      if (tally.has_weights) layer.own = tally.own.sqnr_db();
      if (tally.has_weights) layer.weights = tally.weights.sqnr_db();
      if (const std::optional<Encoding>& encoding = graph_.type(tally.node->outputs[0]).encoding) {
        layer.clipping = tally.clipping.sqnr_db();
        layer.rounding = Energy{all.signal, std::max(all.noise - tally.clipping.noise, 0.0)}.sqnr_db();
        const double step = fit_range(tally.seen, encoding->grid).scale();
        layer.best_activations = Energy{all.signal, step * step / 12 * static_cast<double>(all.count)}.sqnr_db();
      }
    }
    const auto of = [](const Agreement& effect, const std::optional<double>& stand_in) {
      return effect.sample_count() > 0 ? decibels_of(effect.noise_share()) : stand_in;
    };
    if (depth_ == Depth::Everything) {
      layer.effect = of(tally.effect, layer.own);
    } else {
      layer.activation_effect = of(tally.activation_effect, layer.activations);
      layer.weight_effect = of(tally.weight_effect, layer.weights);
    }
    return layer;
  }

  Graph graph_;
  Depth depth_;
  std::vector<Tally> tallies_;
  std::map<std::string, size_t> positions_;
  /// The engines run the float twin with its layers watched, the float twin unwatched, and the quantized graph.
  std::optional<engine::Engine> exact_;
  std::optional<engine::Engine> reference_;
  std::optional<engine::Engine> rounded_;
  Tensors outputs_;
};

}  // namespace

std::vector<const Node*> find_layers(const Graph& graph) {
  std::vector<const Node*> layers;
  for (const Node& node : graph.nodes) {
    const Type& output = graph.type(node.outputs[0]);
    if (output.dtype != DType::F32 || element_count(output.shape) == 0 || node.as<Cast>() != nullptr) continue;
    const bool keeps_encoding = output.encoding == graph.type(node.inputs[0]).encoding;
    const bool only_passes_on =
        flow_of(node.op) == Flow::Moves || node.as<Clamp>() != nullptr || node.as<Concat>() != nullptr;
    if (only_passes_on && keeps_encoding && !graph.is_constant(node.inputs[0])) continue;
    if (node.as<Requantize>() == nullptr || output.encoding) layers.push_back(&node);
  }
  return layers;
}

Layer describe_layer(const Graph& graph, const Uses& uses, const Node& node) {
  const auto type_of = [&](ValueId id) {
    return graph.type(id).encoding ? split(to_string(*graph.type(id).encoding), ' ')[0] : "fp16";
  };
  const Value& output = graph.values[node.outputs[0]];
  Layer layer = {output.name, node.origin->module, std::string(name_of(node.op)), node.origin->source_line(),
                 type_of(node.outputs[0])};
  if (weight_channel_axis(graph, node)) layer.weight_type = type_of(node.inputs[1]);
  if (is_linear_layer(graph, node)) layer.op = "linear";
  if (node.as<Requantize>() != nullptr) layer.op = is_input(uses, node.inputs[0]) ? "input" : "conversion";
  if (const std::optional<Encoding>& encoding = output.type.encoding)
    layer.range = {encoding->lowest(), encoding->highest()};
  return layer;
}

std::vector<Layer> probe_layers(const Graph& float_model, const Graph& quantized, const std::vector<Tensors>& samples,
                                Depth depth, Rows rows) {
  return Prober(float_model, quantized, depth, rows).run(samples);
}

std::vector<double> probe_back_end(const Graph& graph, const Tensors& sample, const Tensors& compiled) {
  const std::vector<const Node*> layers = find_layers(graph);
  const passes::Masks masks = passes::find_masks(graph);
  std::map<std::string, size_t> positions;
  std::set<std::string> names;
  for (const Node* node : layers) {
    positions.emplace(graph.values[node->outputs[0]].name, positions.size());
    names.insert(graph.values[node->outputs[0]].name);
  }
  std::vector<double> result(layers.size());
  engine::Engine(graph, names).run(sample, [&](const std::string& name, Tensor on_host) {
    const size_t i = positions.at(name);
    Energy energy;
    energy.add(floats(on_host), floats(compiled.at(i)), floor_of(masks, *layers[i]));
    result[i] = energy.sqnr_db();
    on_host.assign(compiled[i]);
  });
  return result;
}

}  // namespace hexcast::analysis
