#include "hexcast/llm/blocks.h"

#include "hexcast/base/text.h"
#include "hexcast/generate/decoder.h"
#include "hexcast/llm/embedding.h"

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

void adjust_head(const quant::Calibrated& model, quant::Choices& choices) {
  const ir::Graph& graph = model.graph();
  for (size_t i = 0; i < choices.size(); ++i) {
    if (graph.values[graph.nodes[i].outputs[0]].name != kRareLogits) choices[i].scheme = quant::find_scheme("16a8w");
  }
}

}  // namespace

pipeline::BlockModel blocks_of(const Config& config, const Weights& weights, int64_t tokens) {
  const Weights shapes_only = weights_without_data(config);
  pipeline::BlockModel model = {whole_graph(config, shapes_only, {tokens, tokens}), {}, analysis::Rows::Alike};
  const auto add = [&](const std::function<Stage(const Weights&)>& build) -> pipeline::Block& {
    const Stage outline = build(shapes_only);
    pipeline::Block block = {.graph = [build, &weights] { return build(weights).graph; }, .outputs = outline.outputs};
    for (const ir::ValueId id : outline.graph.inputs) block.inputs.push_back(outline.graph.values[id].name);
    return model.blocks.emplace_back(block);
  };
  add([&config, tokens](const Weights& own) { return embedding_stage(config, own, tokens); }).adjust =
      std::bind_front(adjust_embedding, 0);
  for (size_t i = 0; i < config.blocks.size(); ++i) {
    add([&config, i, tokens](const Weights& own) { return block_stage(config, own, i, tokens); }).module =
        format("model.layers.{}", i);
  }
  add([&config, tokens](const Weights& own) { return head_stage(config, own, tokens); }).adjust = adjust_head;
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
