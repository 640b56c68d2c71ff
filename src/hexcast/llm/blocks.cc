#include "hexcast/llm/blocks.h"

#include "hexcast/base/text.h"
#include "hexcast/generate/decoder.h"

namespace hexcast::llm {
namespace {

Tensor causal_mask(int64_t length, int64_t window) {
  std::vector<float> mask(length * length, generate::kMaskedScore);
  for (int64_t row = 0; row < length; ++row) {
    for (int64_t column = std::max<int64_t>(row - window + 1, 0); column <= row; ++column)
      mask[row * length + column] = 0;
  }
  return Tensor::of({1, 1, length, length}, mask);
}

/// The ranges come from the tables, as calibration sees only some of the tokens. Images share the embeddings' range.
void adjust_embedding(double largest_of_images, const quant::Calibrated& model, quant::Choices& choices) {
  const ir::Graph& graph = model.graph();
  double largest = 0;
  for (size_t i = 0; i < choices.size(); ++i) {
    const ir::Node& node = graph.nodes[i];
    const std::string& name = graph.values[node.outputs[0]].name;
    choices[i].scheme = quant::find_scheme(name == kEmbeddingRows ? "8a8w" : "16a8w");
    if (name == kEmbeddingRows) choices[i].range = {-1, 1};
    if (name != kEmbedded && name != kPositioned) continue;
    // The second operand comes from the table of scales, or from that of positions.
    const double of_table = model.ranges().wide[model.sharing().source[node.inputs[1]]].magnitude();
    largest = std::max(largest + of_table, largest_of_images);
    choices[i].range = {-largest, largest};
  }
}

void adjust_head(const quant::Calibrated& /*model*/, quant::Choices& choices) {
  for (quant::Choice& choice : choices) choice.scheme = quant::find_scheme("16a8w");
}

std::string rope_name(size_t rope, bool holds_sines) {
  return format("{}_{}", holds_sines ? "sines" : "cosines", rope);
}

}  // namespace

pipeline::BlockModel blocks_of(const Config& config, const Weights& weights, int64_t tokens) {
  pipeline::BlockModel model = {
      whole_graph(config, weights_without_data(), {tokens, tokens}), {}, analysis::Rows::Alike};
  pipeline::Block embedding = {.graph = [&, tokens] { return embedding_stage(config, weights, tokens); },
                               .inputs = {"tokens", "positions"},
                               .outputs = {kEmbedded},
                               .adjust = std::bind_front(adjust_embedding, 0)};
  for (size_t i = 0; i < 2 * config.ropes.size(); ++i) embedding.outputs.push_back(rope_name(i / 2, i % 2 == 1));
  model.blocks.push_back(embedding);

  for (size_t i = 0; i < config.blocks.size(); ++i) {
    pipeline::Block block = {
        .graph = [&, i, tokens] { return block_stage(config, weights, i, tokens); },
        .inputs = {model.blocks.back().outputs[0], config.blocks[i].has_sliding_window ? "window_mask" : "mask"},
        .outputs = {tensor_name(i, "output")},
        .module = format("model.layers.{}", i)};
    if (const std::optional<size_t> rope = config.blocks[i].rope)
      block.inputs.insert(block.inputs.end(), {rope_name(*rope, false), rope_name(*rope, true)});
    model.blocks.push_back(block);
  }

  model.blocks.push_back({.graph = [&, tokens] { return head_stage(config, weights, tokens); },
                          .inputs = {model.blocks.back().outputs[0]},
                          .outputs = {kLogits},
                          .adjust = adjust_head});
  return model;
}

void add_images(const Tensor& windows, const generate::ImageEmbeddings& images, pipeline::BlockModel& model) {
  double largest = 0;
  for (const auto& [first_token, embeddings] : images.all())
    largest = std::max(largest, ir::range_of(embeddings.values<float>()).magnitude());
  constexpr double kRoomForFreshImages = 2;
  pipeline::Block& embedding = model.blocks.front();
  embedding.adjust = std::bind_front(adjust_embedding, kRoomForFreshImages * largest);
  embedding.amend = [windows, &images](size_t sample, Tensors& outputs) {
    float* row = outputs[0].mutable_values<float>().data();
    for (const generate::Token token :
         windows.values<int32_t>().subspan(sample * windows.shape()[1], windows.shape()[1])) {
      if (token >= generate::kFirstImageToken) std::ranges::copy(images.row(token), row);
      row += outputs[0].shape().back();
    }
  };
}

quant::Samples samples_of(const Config& config, const Tensor& windows) {
  const int64_t length = windows.shape()[1];
  Tensors sample = {Tensor(), causal_mask(length, length)};
  if (config.window > 0) sample.push_back(causal_mask(length, config.window));
  sample.push_back(Tensor::of({1, length}, sequence(0, length)).to(DType::I32));
  const auto read = [sample, windows](size_t index) {
    Tensors own = sample;
    own[0] = generate::rows_of(windows, static_cast<int64_t>(index), 1).clone();
    for (int32_t& token : own[0].mutable_values<int32_t>()) token = token < generate::kFirstImageToken ? token : 0;
    return own;
  };
  return {static_cast<size_t>(windows.shape()[0]), read};
}

Tensor float_logits(const Config& config, const Weights& weights, std::span<const int32_t> tokens) {
  const int64_t count = std::ssize(tokens);
  const pipeline::BlockModel model = blocks_of(config, weights, count);
  pipeline::BlockRunner runner(model,
                               samples_of(config, Tensor::of({1, count}, std::vector(tokens.begin(), tokens.end()))));
  for (const pipeline::Block& block : model.blocks) runner.advance(block.graph());
  return generate::rows_of(runner.result(kLogits), 0, count);
}

}  // namespace hexcast::llm
