// A layer's error e changes the outputs by J e. For random signs v, the gradient g of the outputs' sum with these signs
// gives (g · e)² = |J e|² on average (Hutchinson's estimator). Independent errors add up as squares, so one v is
// enough.

#include "hexcast/analysis/sensitivity.h"

#include <map>
#include <random>
#include <ranges>

#include "hexcast/analysis/twin.h"
#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/ir/gradients.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/masks.h"
#include "hexcast/passes/output_parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::analysis {
namespace {

using namespace ir;

Var sum_of_squares(Var x) { return reduce(Reduce::Kind::Sum, x * x, sequence(0, x.rank())); }

bool fits_in_memory(const Graph& graph) {
  constexpr int64_t kMostElements = 500'000'000;
  int64_t elements = 0;
  for (const Node& node : graph.nodes) elements += element_count(graph.type(node.outputs[0]).shape);
  return elements <= kMostElements;
}

/// A graph that takes a sample and random signs, and returns one noise share for each of `figures`.
struct EffectGraph {
  Graph graph;
  std::vector<Shape> sign_shapes;
  std::vector<Layer> layers;
  std::vector<std::pair<size_t, std::optional<double> Layer::*>> figures;
};

class EffectGraphBuilder {
 public:
  EffectGraphBuilder(const Graph& float_model, const Graph& quantized, Depth depth)
      : quantized_(quantized),
        twin_(float_twin(quantized, float_model)),
        masks_(passes::find_masks(twin_)),
        depth_(depth),
        vars_(copy_sources(twin_, builder_)),
        gradients_(twin_.values.size()),
        is_noisy_(twin_.values.size()) {
    for (const Node* node : find_layers(quantized)) layers_[quantized.values[node->outputs[0]].name] = node;
  }

  std::optional<EffectGraph> build() && {
    if (!add_forward_pass() || !seed_outputs()) return std::nullopt;
    for (const Node& node : std::views::reverse(twin_.nodes)) {
      if (!gradients_[node.outputs[0]]) continue;
      builder_.set_origin(node.origin);
      if (const auto layer = layers_.find(name_of_result(node)); layer != layers_.end())
        add_effects(node, *layer->second);
      if (!backpropagate(node)) return std::nullopt;
    }
    if (shares_.empty()) return std::nullopt;
    result_.graph = std::move(builder_).finish(shares_);
    return std::move(result_);
  }

 private:
  const std::string& name_of_result(const Node& node) const { return twin_.values[node.outputs[0]].name; }

  Vars inputs_of(const Node& node) const {
    Vars inputs;
    for (const ValueId id : node.inputs) inputs.push_back(vars_[id].value());
    return inputs;
  }

  /// Returns false if noise reaches integers, such as an argmax's. A comparison passes, as most of them make masks.
  bool add_forward_pass() {
    for (const Node& node : twin_.nodes) {
      builder_.set_origin(node.origin);
      const Vars inputs = inputs_of(node);
      const Vars outputs = node.as<Requantize>() != nullptr ? inputs : builder_.add_node(node.op, inputs);
      const bool reads_noise = std::ranges::any_of(node.inputs, [&](ValueId id) { return is_noisy_[id]; });
      for (size_t i = 0; i < outputs.size(); ++i) {
        vars_[node.outputs[i]] = outputs[i];
        if (outputs[i].dtype() == DType::F32) {
          is_noisy_[node.outputs[i]] = reads_noise || layers_.contains(name_of_result(node));
        } else if (reads_noise && outputs[i].dtype() != DType::Bool) {
          return false;
        }
      }
    }
    return true;
  }

  void accumulate(ValueId id, Var gradient) { gradients_[id] = gradients_[id] ? *gradients_[id] + gradient : gradient; }

  /// Each output counts by its own size, and so does each part of an output that is a cat.
  bool seed_outputs() {
    const Uses uses(twin_);
    for (const ValueId output : twin_.outputs) {
      if (twin_.type(output).dtype != DType::F32) return false;
      std::vector<ValueId> parts = passes::find_joined_output(twin_, uses, output).parts;
      if (parts.empty()) parts = {output};
      for (const ValueId id : parts) {
        if (!is_noisy_[id]) continue;
        const Var signs = builder_.input("signs", twin_.type(id));
        result_.sign_shapes.push_back(signs.shape());
        const Var signal = sum_of_squares(*vars_[id]) * static_cast<double>(parts.size());
        accumulate(id, signs * apply(kRsqrt, signal + 1e-30));
      }
    }
    return true;
  }

  bool backpropagate(const Node& node) {
    const Vars inputs = inputs_of(node);
    const ValueId output = node.outputs[0];
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_noisy_[node.inputs[i]]) continue;
      const std::optional<Var> gradient = gradient_of_input(node.op, inputs, *vars_[output], *gradients_[output], i);
      if (!gradient) return false;
      accumulate(node.inputs[i], *gradient);
    }
    return true;
  }

  void add_effects(const Node& exact, const Node& layer) {
    const auto add = [&](std::optional<double> Layer::* figure, Var terms) {
      result_.figures.emplace_back(result_.layers.size(), figure);
      shares_.push_back(sum_of_squares(terms));
    };
    const Var y = *vars_[exact.outputs[0]];
    const Var gradient = *gradients_[exact.outputs[0]];
    if (const std::optional<Encoding>& encoding = quantized_.type(layer.outputs[0]).encoding) {
      Var error = requantize(y, encoding) - y;
      // A masked score has an infinite error, and no gradient.
      if (masks_.feeds_softmax[exact.outputs[0]]) error = clamp(error, -1e30, 1e30);
      // The small shares of a softmax all round down, so the errors of its row are not independent.
      const Ints dependent = exact.as<Softmax>() != nullptr ? Ints{-1} : Ints();
      add(&Layer::activation_effect, reduce(Reduce::Kind::Sum, gradient * error, dependent));
    }
    if (depth_ == Depth::SeparateEffects && weight_channel_axis(quantized_, layer)) {
      Vars inputs = inputs_of(exact);
      inputs.resize(1, y);
      for (const ValueId id : std::span(layer.inputs).subspan(1)) {
        if (quantized_.is_constant(id)) inputs.push_back(builder_.add_value(quantized_.values[id]));
      }
      if (inputs.size() < layer.inputs.size()) inputs.push_back(inputs_of(exact).back());
      // All positions of an output channel have the same weights, so only the channels' errors are independent.
      Ints positions = sequence(0, y.rank());
      std::erase(positions, exact.as<Conv>() != nullptr ? 1 : y.rank() - 1);
      add(&Layer::weight_effect, reduce(Reduce::Kind::Sum, gradient * (builder_.add(exact.op, inputs) - y), positions));
    }
    result_.layers.push_back(describe_layer(quantized_, quantized_uses_, layer));
  }

  const Graph& quantized_;
  const Uses quantized_uses_ = Uses(quantized_);
  Graph twin_;
  passes::Masks masks_;
  Depth depth_;
  std::map<std::string, const Node*> layers_;
  Builder builder_;
  /// These three lists are indexed by the twin's values.
  std::vector<std::optional<Var>> vars_;
  std::vector<std::optional<Var>> gradients_;
  std::vector<bool> is_noisy_;
  Vars shares_;
  EffectGraph result_;
};

Tensor random_signs(const Shape& shape, std::mt19937& random) {
  Tensor signs(DType::F32, shape);
  for (float& sign : signs.mutable_values<float>()) sign = random() % 2 == 0 ? 1.0F : -1.0F;
  return signs;
}

}  // namespace

std::optional<std::vector<Layer>> estimate_effects(const Graph& float_model, const Graph& quantized,
                                                   const std::vector<Tensors>& samples, Depth depth) {
  if (!quantized.initial_state.empty() || !fits_in_memory(quantized)) return std::nullopt;
  std::optional<EffectGraph> effects = EffectGraphBuilder(float_model, quantized, depth).build();
  if (!effects) return std::nullopt;
  engine::Engine engine(passes::lay_out(std::move(effects->graph)));

  std::vector<double> shares(effects->figures.size());
  std::mt19937 random;
  Progress progress("Probing layers", samples.size());
  for (Tensors inputs : samples) {
    for (const Shape& shape : effects->sign_shapes) inputs.push_back(random_signs(shape, random));
    const Tensors results = engine.run(inputs);
    for (size_t i = 0; i < shares.size(); ++i)
      shares[i] += results[i].values<float>()[0] / static_cast<double>(samples.size());
    progress.step();
  }
  const double total = std::reduce(shares.begin(), shares.end());
  if (!std::isfinite(total) || total == 0) return std::nullopt;
  for (size_t i = 0; i < shares.size(); ++i) {
    const auto [layer, figure] = effects->figures[i];
    effects->layers[layer].*figure = decibels_of(shares[i]);
  }
  std::ranges::reverse(effects->layers);
  return std::move(effects->layers);
}

std::vector<Layer> find_effects(const Graph& float_model, const Graph& quantized, const std::vector<Tensors>& samples,
                                Depth depth) {
  // Both budgets are amounts of work, and each takes a fraction of a second.
  constexpr double kQuickProbe = 2e10;
  constexpr double kBudget = 2e10;
  const double work = engine::work_of(quantized);
  if (work / 2 * static_cast<double>(find_layers(quantized).size() * samples.size()) > kQuickProbe) {
    std::vector<Tensors> some = samples;
    some.resize(std::min(some.size(), static_cast<size_t>(std::max(kBudget / work, 2.0))));
    if (std::optional<std::vector<Layer>> layers = estimate_effects(float_model, quantized, some, depth))
      return std::move(*layers);
  }
  return probe_layers(float_model, quantized, samples, depth);
}

}  // namespace hexcast::analysis
