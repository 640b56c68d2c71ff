#include "hexcast/tasks/embed/encoder_graph.h"

#include "hexcast/tasks/layers.h"

namespace hexcast::tasks {
namespace {

using namespace ir;

/// MPNet has 16 buckets for each direction: one for each distance below 8, and then logarithmic ones up to 128.
int64_t bucket_of(int64_t query, int64_t key) {
  const int64_t distance = std::abs(key - query);
  // Two buckets cover a doubling, so each doubling of the squared distance starts a new one.
  const auto doublings = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(distance * distance / 64))) - 1;
  return (key > query ? 16 : 0) + (distance < 8 ? distance : std::min<int64_t>(8 + doublings, 15));
}

class EncoderBuilder {
 public:
  EncoderBuilder(const EncoderCheckpoint& model, int64_t length)
      : model_(model), family_(*model.family), length_(length), layers_(model.tensors) {}

  Graph run() && {
    const Var ids = input("input_ids");
    const Var mask = input("attention_mask");
    Var hidden = embed(ids);
    layers_.enter("encoder", "where.self");
    Vars biases = {Layers::mask_bias(mask)};
    if (family_.has_relative_bias) biases.insert(biases.begin(), relative_bias());
    for (int64_t i = 0; i < model_.layer_count; ++i) hidden = layer(format("{}.{}", family_.layers, i), hidden, biases);

    Vars pooled;
    for (const Pooling pooling : model_.poolings) pooled.push_back(pool(pooling, hidden, mask));
    Var result = concat(pooled, -1);
    for (const auto& [module, activation] : model_.dense_layers) {
      result = layers_.linear(module, result);
      if (!activation.empty()) result = layers_.builder().add(activation_named(activation), {result});
    }
    return std::move(layers_.builder()).finish({result});
  }

 private:
  Var input(const std::string& name) { return layers_.builder().input(name, {DType::I32, {1, length_}}); }

  Var embed(Var ids) {
    const drivers::EncoderSettings& settings = model_.settings;
    const Shape table = {-1, model_.width};
    const auto rows = [&](const char* module, const Ints& indices) {
      return layers_.embedding(module, unsqueeze(indices_of(layers_.builder(), indices), 0), table);
    };
    const Var words = layers_.embedding("embeddings.word_embeddings", ids, {settings.vocabulary, model_.width});
    constexpr const char* kTypes = "embeddings.token_type_embeddings";
    constexpr const char* kPositions = "embeddings.position_embeddings";
    std::optional<Var> types;
    if (family_.has_token_types)
      types = settings.has_type_ids ? layers_.embedding(kTypes, input("token_type_ids"), table) : rows(kTypes, {0});
    const int64_t last_position = length_ + settings.position_padding.value_or(-1);
    if (last_position >= layers_.tensor(format("{}.weight", kPositions), table).shape()[0])
      fail("the tensor {}.weight has too few rows for {} tokens", kPositions, length_);
    const Var positions = settings.position_padding ? layers_.embedding(kPositions, input("position_ids"), table)
                                                    : rows(kPositions, sequence(0, length_));
    layers_.enter("embeddings", "add.Tensor");
    return layers_.layer_norm("embeddings.LayerNorm", words + (types ? positions + *types : positions), model_.epsilon);
  }

  Var relative_bias() {
    Ints buckets;
    for (int64_t query = 0; query < length_; ++query) {
      for (int64_t key = 0; key < length_; ++key) buckets.push_back(bucket_of(query, key));
    }
    const Var indices = reshape(indices_of(layers_.builder(), buckets), {1, length_, length_});
    return move_axis(layers_.embedding("encoder.relative_attention_bias", indices, {-1, model_.head_count}), 3, 1);
  }

  Var layer(const std::string& module, Var hidden, const Vars& biases) {
    const auto within = [&](const std::string& name) { return format("{}.{}", module, name); };
    const auto heads = [&](const std::string& name) {
      const Var projected = layers_.linear(format("{}.{}", within(family_.attention), name), hidden, model_.width);
      return Layers::split_heads(projected, model_.head_count);
    };
    const auto add_and_norm = [&](const std::string& norm, Var branch) {
      layers_.enter(module, "add.Tensor");
      hidden = layers_.layer_norm(within(norm), hidden + branch, model_.epsilon);
    };
    const Var queries = heads(family_.query);
    const Var keys = swap_axes(heads(family_.key), 2, 3);
    const Var attended = layers_.attention(within(family_.attention), queries, keys, heads(family_.value), biases);
    add_and_norm(family_.attention_norm, layers_.linear(within(family_.attention_output), attended, model_.width));

    const Var widened = layers_.linear(within(family_.mlp_input), hidden);
    layers_.enter(module, model_.activation + ".default");
    const Var activated = layers_.builder().add(activation_named(model_.activation), {widened});
    add_and_norm(family_.mlp_norm, layers_.linear(within(family_.mlp_output), activated, model_.width));
    return hidden;
  }

  /// Returns [1, width].
  Var pool(Pooling pooling, Var hidden, Var mask) {
    layers_.enter("pooling", pooling == Pooling::Mean ? "mean.dim" : "select.int");
    const Var first = narrow(hidden, 1, 0, 1);
    if (pooling == Pooling::FirstToken) return squeeze(first, 1);
    // The first token is never padding, so it can stand in for the padding without changing a maximum.
    if (pooling == Pooling::Max)
      return squeeze(reduce(Reduce::Kind::Max, where(apply(kGreater, unsqueeze(mask, 2), 0), hidden, first), {1}), 1);
    const Var is_token = cast(unsqueeze(mask, 2), DType::F32);
    const Var count = reduce(Reduce::Kind::Sum, is_token, {1});
    const Var weights = is_token / (pooling == Pooling::Mean ? count : apply(kSqrt, count));
    return squeeze(reduce(Reduce::Kind::Sum, hidden * weights, {1}), 1);
  }

  const EncoderCheckpoint& model_;
  const EncoderFamily& family_;
  int64_t length_;
  Layers layers_;
};

}  // namespace

Graph encoder_graph(const EncoderCheckpoint& checkpoint, int64_t length) {
  return with_context(checkpoint.folder.string(), [&] { return EncoderBuilder(checkpoint, length).run(); });
}

}  // namespace hexcast::tasks
