#include "hexcast/pipeline/block_gradients.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/ir/gradients.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

/// Returns a column with the mean square of each row.
Tensor mean_squares(const Tensor& weights) {
  const int64_t size = weights.shape()[1];
  std::vector<float> means;
  for (const float* row = weights.values<float>().data(); std::ssize(means) < weights.shape()[0]; row += size)
    means.push_back(std::transform_reduce(row, row + size, row, 0.0F) / static_cast<float>(size));
  return Tensor::of({std::ssize(means), 1}, means);
}

/// A block's forward and backward pass as one graph.
struct BackwardPass {
  /// `seeded` names the outputs that have a gradient, and `wanted` tells which inputs need one.
  BackwardPass(const Graph& forward, const Block& block, const std::map<std::string, Tensors>& seeded,
               const std::function<bool(const std::string&)>& wanted) {
    Builder builder;
    std::vector<std::optional<Var>> vars = copy_sources(forward, builder);
    std::vector<bool> is_noisy(forward.values.size());
    for (size_t i = 0; i < block.inputs.size(); ++i) is_noisy[forward.inputs[i]] = wanted(block.inputs[i]);
    const auto inputs_of = [&](const Node& node) {
      Vars inputs;
      for (const ValueId id : node.inputs) inputs.push_back(vars[id].value());
      return inputs;
    };
    for (const Node& node : forward.nodes) {
      const Vars outputs = builder.add_node(node.op, inputs_of(node));
      for (size_t i = 0; i < outputs.size(); ++i) vars[node.outputs[i]] = outputs[i];
      is_noisy[node.outputs[0]] =
          is_linear_layer(forward, node) || std::ranges::any_of(node.inputs, [&](ValueId id) { return is_noisy[id]; });
    }

    std::vector<std::optional<Var>> gradients(forward.values.size());
    const auto add = [&](ValueId id, Var more) { gradients[id] = gradients[id] ? *gradients[id] + more : more; };
    for (size_t i = 0; i < block.outputs.size(); ++i) {
      if (!seeded.contains(block.outputs[i])) continue;
      seeds.push_back(block.outputs[i]);
      add(forward.outputs[i], builder.input("gradient", forward.type(forward.outputs[i])));
    }
    Vars results;
    for (const Node& node : std::views::reverse(forward.nodes)) {
      const std::optional<Var> gradient = gradients[node.outputs[0]];
      if (!gradient) continue;
      const Vars inputs = inputs_of(node);
      if (is_linear_layer(forward, node) && node.placement == Unit::Any) {
        const Tensor& weights = *inputs[1].value().data;
        layers.push_back({forward.values[node.outputs[0]].name, 0, static_cast<double>(weights.size())});
        results.insert(results.end(),
                       {inputs[0], matmul(*gradient * *gradient, builder.constant(mean_squares(weights)))});
      }
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!is_noisy[node.inputs[i]]) continue;
        if (const std::optional<Var> own = gradient_of_input(node.op, inputs, *vars[node.outputs[0]], *gradient, i))
          add(node.inputs[i], *own);
      }
    }
    for (size_t i = 0; i < block.inputs.size(); ++i) {
      if (!gradients[forward.inputs[i]]) continue;
      reached.push_back(block.inputs[i]);
      results.push_back(*gradients[forward.inputs[i]]);
    }
    graph = std::move(builder).finish(results);
  }

  /// It takes the block's inputs, and the gradients of `seeds`. It returns the arguments of `noise_of_rounding` for
  /// each of `layers`, and then the gradients of `reached`.
  Graph graph;
  std::vector<std::string> seeds;
  std::vector<LayerNoise> layers;
  std::vector<std::string> reached;
};

void accumulate_gradient(Tensors& sums, size_t sample, Tensor gradient) {
  if (sums.size() <= sample) return sums.push_back(std::move(gradient));
  const std::span<float> sum = sums[sample].mutable_values<float>();
  std::ranges::transform(sum, gradient.values<float>(), sum.begin(), std::plus{});
}

}  // namespace

double noise_of_rounding(const Tensor& x, std::span<const float> gains) {
  const size_t size = x.shape().back();
  const auto row_at = [&](size_t row) { return x.values<float>().subspan(row * size, size); };
  // The bias makes up for the mean.
  std::vector<float> means(size);
  for (size_t row = 0; row < gains.size(); ++row)
    std::ranges::transform(means, row_at(row), means.begin(), std::plus{});
  for (float& mean : means) mean /= static_cast<float>(gains.size());
  std::vector<float> energies;
  for (size_t row = 0; row < gains.size(); ++row) {
    energies.push_back(std::transform_reduce(means.begin(), means.end(), row_at(row).begin(), 0.0F, std::plus{},
                                             [](float mean, float value) { return (value - mean) * (value - mean); }));
  }
  // GPTQ cancels the errors on a few huge rows, such as an attention sink's.
  constexpr float kMostByMedian = 4;
  std::vector<float> sorted = energies;
  std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
  double noise = 0;
  for (size_t row = 0; row < gains.size(); ++row)
    noise += gains[row] * std::min(energies[row], kMostByMedian * sorted[sorted.size() / 2]);
  return std::isfinite(noise) ? noise : 0;
}

std::vector<LayerNoise> estimate_noises(const BlockModel& model, const quant::Samples& samples, size_t most_samples,
                                        const GradientSeed& seed) {
  const std::vector<size_t> numbers = quant::spread(samples.numbers(), most_samples);
  Progress progress("Finding the sensitive layers", 2 * model.blocks.size() - 3);
  const ContextScope quiet(without_progress());
  std::vector<std::vector<Tensors>> inputs;
  BlockRunner runner(model, samples, numbers);
  for (const Block& block : model.blocks) {
    inputs.push_back(runner.inputs().all());
    if (&block == &model.blocks.back()) break;
    runner.advance(block.graph());
    progress.step();
  }

  Tensors last_inputs;
  for (const Tensors& sample : inputs.back()) last_inputs.push_back(sample.front());
  std::map<std::string, Tensors> gradients = {{model.blocks.back().inputs.front(), seed(last_inputs)}};
  const auto needs_gradient = [&](const std::string& name) {
    const auto makes_it = [&](const Block& block) { return std::ranges::count(block.outputs, name) > 0; };
    return std::any_of(model.blocks.begin() + 1, model.blocks.end(), makes_it);
  };
  std::vector<LayerNoise> noises;
  for (size_t position = model.blocks.size() - 2; position > 0; --position, progress.step()) {
    const Block& block = model.blocks[position];
    BackwardPass pass(block.graph(), block, gradients, needs_gradient);
    engine::Engine engine(passes::lay_out(std::move(pass.graph)));
    for (size_t sample = 0; sample < numbers.size(); ++sample) {
      Tensors given = std::move(inputs[position][sample]);
      for (const std::string& name : pass.seeds) given.push_back(std::move(gradients[name][sample]));
      const Tensors results = engine.run(given);
      for (size_t i = 0; i < pass.layers.size(); ++i)
        pass.layers[i].noise += noise_of_rounding(results[2 * i], results[2 * i + 1].values<float>());
      for (size_t i = 0; i < pass.reached.size(); ++i)
        accumulate_gradient(gradients[pass.reached[i]], sample, results[2 * pass.layers.size() + i]);
    }
    std::ranges::copy(pass.layers, std::back_inserter(noises));
  }
  return noises;
}

}  // namespace hexcast::pipeline
