#include "hexcast/llm/embedding.h"

namespace hexcast::llm {
namespace {

using namespace ir;

constexpr const char* kEmbeddingRows = "embedding_rows";
constexpr const char* kEmbeddingScales = "embedding_scales";
constexpr const char* kPositionRows = "position_rows";
constexpr const char* kPositioned = "positioned";
constexpr const char* kTokenLookup = "token_lookup";
constexpr const char* kPerLayerLookup = "per_layer_lookup";
constexpr const char* kPerLayerInputs = "per_layer_inputs";

/// Reads a table on the CPU, where only the rows of the tokens leave the mapped file. Returns [tokens, groups, size].
Var look_up_on_cpu(Layers& layers, Role table, Role scales, Var tokens, const std::string& name) {
  layers.place(Unit::Cpu);
  layers.enter(layers.config().module_of(table), "embedding.default");
  const Var indices = reshape(tokens, {layers.tokens()});
  const Var stored = layers.named(gather(layers.weight(table), 0, indices), name + "_rows");
  const Var factors = unsqueeze(layers.named(gather(layers.weight(scales), 0, indices), name + "_scales"), 2);
  const Var rows = reshape(cast(stored, DType::F32), with_item(factors.shape(), 2, -1));
  const Var result = layers.named(rows * factors, name);
  layers.place(Unit::Any);
  return result;
}

}  // namespace

Var embed(Layers& layers, Var tokens) {
  const Config& config = layers.config();
  if (config.has_tables_on_cpu) {
    const Var rows = look_up_on_cpu(layers, Role::Embedding, Role::EmbeddingScales, tokens, kTokenLookup);
    return layers.named(layers.scaled(reshape(rows, {1, layers.tokens(), -1}), config.embedding_scale), kEmbedded);
  }
  layers.enter("embed_tokens", "embedding.default");
  const Var indices = reshape(tokens, {layers.tokens()});
  const Var rows = layers.named(gather(layers.weight(Role::Embedding), 0, indices), kEmbeddingRows);
  const Var scales = layers.named(gather(layers.weight(Role::EmbeddingScales), 0, indices), kEmbeddingScales);
  return unsqueeze(layers.named(rows * scales, kEmbedded), 0);
}

Var with_learned_positions(Layers& layers, Var embedded, Var positions) {
  const Config& config = layers.config();
  if (config.learned_positions == 0) return embedded;
  layers.enter("embed_positions", "embedding.default");
  const Var table = layers.weight(Role::Positions, {config.positions, config.width});
  const Var rows = layers.named(gather(table, 0, reshape(positions, {layers.tokens()})), kPositionRows);
  return layers.named(embedded + unsqueeze(rows, 0), kPositioned);
}

Var per_layer_inputs(Layers& layers, Var tokens, Var embedded) {
  const Var rows = look_up_on_cpu(layers, Role::PerLayerEmbedding, Role::PerLayerScales, tokens, kPerLayerLookup);
  const Var projected = reshape(layers.project(Role::PerLayerProjection, embedded), rows.shape());
  return layers.named(layers.norm(Role::PerLayerNorm, projected) + rows, kPerLayerInputs);
}

void adjust_embedding(double largest_of_images, const quant::Calibrated& model, quant::Choices& choices) {
  const Graph& graph = model.graph();
  // The largest magnitude that each tensor can have, for those that do not go by calibration.
  std::map<std::string, double> largest;
  for (size_t i = 0; i < choices.size(); ++i) {
    const Node& node = graph.nodes[i];
    const std::string& name = graph.values[node.outputs[0]].name;
    const auto of_constant = [&](size_t input) {
      return range_of(graph.values[node.inputs[input]].data->values<float>()).magnitude();
    };
    if (name.ends_with("_scales") || name == kPositionRows) largest[name] = of_constant(0);
    choices[i].scheme = quant::find_scheme(name == kEmbeddingRows ? "8a8w" : "16a8w");

    if (name == kEmbeddingRows) {
      largest[name] = 1;
    } else if (name == kTokenLookup || name == kPerLayerLookup) {
      largest[name] = kSigned8.max * largest.at(name + "_scales");
    } else if (name == kEmbedded && largest.contains(kTokenLookup)) {
      largest[name] = largest.at(kTokenLookup) * of_constant(1);
    } else if (name == kEmbedded) {
      largest[name] = std::max(largest.at(kEmbeddingScales), largest_of_images);
    } else if (name == kPositioned) {
      largest[name] = largest.at(kEmbedded) + largest.at(kPositionRows);
    } else if (name == kPerLayerInputs) {
      largest[name] = largest.at(kPerLayerLookup) + model.ranges().wide[node.inputs[0]].magnitude();
    } else {
      continue;
    }
    choices[i].range = {-largest[name], largest[name]};
  }
}

}  // namespace hexcast::llm
