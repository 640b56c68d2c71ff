#include "hexcast/llm/quantize.h"

#include <cmath>

#include "hexcast/base/energy.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/text.h"
#include "hexcast/engine/engine.h"
#include "hexcast/generate/decoder.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/quantize.h"

namespace hexcast::llm {
namespace {

using ir::Graph;

Tensor causal_mask(int64_t length, int64_t window) {
  std::vector<float> mask(length * length, generate::kMaskedScore);
  for (int64_t row = 0; row < length; ++row) {
    for (int64_t column = std::max<int64_t>(row - window + 1, 0); column <= row; ++column)
      mask[row * length + column] = 0;
  }
  return Tensor::of({1, 1, length, length}, mask);
}

/// Weights all tokens equally, as the next norm does. Otherwise the first token's huge values would hide all others.
double noise_per_token(const Tensor& reference, const Tensor& tested) {
  const int64_t width = reference.shape().back();
  const std::span<const float> wanted = reference.values<float>();
  const std::span<const float> found = tested.values<float>();
  double total = 0;
  for (int64_t first = 0; first < reference.size(); first += width) {
    Energy token;
    token.add(wanted.subspan(first, width), found.subspan(first, width));
    if (token.signal > 0) total += token.noise_share();
  }
  return total;
}

/// Gives 8 bits to each linear layer whose narrow weights make far more than their share of the block's noise.
void widen_harmful_layers(const quant::Calibrated& model, const Tensors& sample, quant::Choices& choices) {
  constexpr double kFarMore = 2;
  const Graph& graph = model.graph();
  const quant::Choices exact(choices.size(), {quant::find_scheme("16a16w")});
  const auto output_with = [&](const quant::Choices& each) {
    return engine::Engine(passes::lay_out(quantize(model, each))).run(sample).front();
  };
  const Tensor reference = output_with(exact);
  std::map<size_t, double> noise_per_weight;
  double noise = 0;
  double weights = 0;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (!weight_channel_axis(graph, graph.nodes[i])) continue;
    quant::Choices one = exact;
    one[i] = choices[i];
    const auto count = static_cast<double>(element_count(graph.type(graph.nodes[i].inputs[1]).shape));
    noise_per_weight[i] = noise_per_token(reference, output_with(one)) / count;
    noise += noise_per_weight[i] * count;
    weights += count;
  }
  for (const auto& [i, own] : noise_per_weight) {
    if (own > kFarMore * noise / weights) choices[i].scheme = quant::find_scheme("16a8w");
  }
}

class Stages {
 public:
  Stages(const Config& config, const Weights& weights, const Precision& precision, const Tensor& windows)
      : config_(config), weights_(weights), length_(windows.shape()[1]) {
    // The keys and values are the second operands of the attention matmuls, so `has_16x16` sets the KV cache's bits.
    options_ = {
        .scheme = precision.scheme, .refine = true, .allows_floats = false, .has_16x16 = precision.kv_bits == 16};
    for (int64_t i = 0; i < windows.shape()[0]; ++i) inputs_.push_back(generate::rows_of(windows, i, 1));
  }

  size_t count() const { return config_.blocks.size() + 2; }

  Graph quantize(size_t stage) const {
    if (stage == 0) return quantize_embedding();
    const bool is_head = stage + 1 == count();
    const quant::Calibrated model(
        is_head ? head_stage(config_, weights_, length_) : block_stage(config_, weights_, stage - 1, length_),
        samples(stage), options_);
    quant::Choices choices(model.graph().nodes.size(), {is_head ? quant::find_scheme("16a8w") : options_.scheme});
    if (!is_head && options_.scheme.has_narrow_weights()) widen_harmful_layers(model, samples(stage).read(0), choices);
    return quant::quantize(model, choices);
  }

  /// Runs the samples through a quantized stage. Its outputs become the next stage's inputs.
  void pass(size_t stage, const Graph& quantized) {
    engine::Engine engine(passes::lay_out(quantized));
    const quant::Samples before = samples(stage);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Tensors outputs = engine.run(before.read(i));
      inputs_[i] = outputs.front();
      if (stage == 0) rope_tables_.assign(outputs.begin() + 1, outputs.end());
    }
  }

 private:
  quant::Samples samples(size_t stage) const {
    Tensors others;
    if (stage == 0) others = {Tensor::of({1, length_}, sequence(0, length_)).to(DType::I32)};
    if (stage > 0 && stage + 1 < count()) {
      const Config::Block& block = config_.blocks[stage - 1];
      others = {causal_mask(length_, block.has_sliding_window ? config_.window : length_)};
      if (block.rope) others.insert(others.end(), {rope_tables_[2 * *block.rope], rope_tables_[2 * *block.rope + 1]});
    }
    others.insert(others.begin(), Tensor());
    return {inputs_.size(), [this, others](size_t index) {
              Tensors sample = others;
              sample[0] = inputs_[index];
              return sample;
            }};
  }

  /// The ranges come from the tables, as calibration sees only some of the tokens.
  Graph quantize_embedding() const {
    const quant::Calibrated model(embedding_stage(config_, weights_, length_), samples(0),
                                  {.scheme = quant::find_scheme("16a8w"), .allows_floats = false});
    const Graph& graph = model.graph();
    const ir::Uses uses(graph);
    quant::Choices choices(graph.nodes.size(), {model.options().scheme});
    for (size_t i = 0; i < choices.size(); ++i) {
      const ir::Node& node = graph.nodes[i];
      const std::string& name = graph.values[node.outputs[0]].name;
      if (name == kEmbeddingRows) choices[i] = {.scheme = quant::find_scheme("8a8w"), .range = ir::Range{-1, 1}};
      if (name != kEmbedded) continue;
      const double largest = model.ranges().wide[uses.producer(node.inputs[1])->inputs[0]].max;
      choices[i].range = {-largest, largest};
    }
    return quant::quantize(model, choices);
  }

  const Config& config_;
  const Weights& weights_;
  int64_t length_;
  quant::Options options_;
  /// The next stage's input for each window: tokens at first, and the hidden state after the embedding.
  Tensors inputs_;
  Tensors rope_tables_;
};

}  // namespace

quant::QuantizedNodes quantize_in_stages(const Config& config, const Weights& weights, const Precision& precision,
                                         const Tensor& windows, const Path& scratch, const quant::Memo& memo) {
  const std::string source =
      Digest(memo.source).add(precision.scheme.name, precision.kv_bits, windows.shape(), windows.bytes()).text();
  Stages stages(config, weights, precision, windows);
  quant::QuantizedNodes nodes;
  std::vector<Graph> done;
  size_t passed = 0;
  Progress progress("Quantizing", stages.count());
  for (size_t stage = 0; stage < stages.count(); ++stage) {
    const Path file = scratch / format("stage_{}.pt2", stage);
    const auto write = [&] {
      const ContextScope quiet(without_progress());
      for (; passed < stage; ++passed) stages.pass(passed, done[passed]);
      save_graph(file, stages.quantize(stage));
    };
    if (!exists(file)) memo.cache.remember_file(Digest("stage").add(source, stage), file, write);
    nodes.add(done.emplace_back(load_graph(file)));
    progress.step();
  }
  return nodes;
}

}  // namespace hexcast::llm
