#include "hexcast/tasks/t5/t5_graphs.h"

#include "hexcast/tasks/encoder_decoder.h"
#include "hexcast/tasks/layers.h"

namespace hexcast::tasks {
namespace {

using namespace ir;

class T5Builder {
 public:
  T5Builder(const T5Checkpoint& model, int64_t context) : model_(model), context_(context), layers_(model.tensors) {}

  Graph encoder() && {
    const Var tokens = layers_.input("input_ids", DType::I32, {1, context_});
    const Var mask = layers_.input("attention_mask", DType::I32, {1, context_});
    Var hidden = layers_.embedding("encoder.embed_tokens", tokens, {model_.vocabulary, model_.width});
    layers_.enter("encoder", "add.Tensor");
    const Var bias = encoder_position_bias() + Layers::mask_bias(mask);
    for (int64_t i = 0; i < model_.encoder_layers; ++i) {
      const std::string layer = format("encoder.block.{}.layer", i);
      const Var normed = norm(layer + ".0.layer_norm", hidden);
      const std::string module = layer + ".0.SelfAttention";
      hidden = mlp(layer + ".1", attend(module, hidden, normed, keys_and_values(module, normed), bias));
    }
    hidden = norm("encoder.final_layer_norm", hidden);
    // The decoder never sees the padding, so its rows must not count in the ranges or in the check.
    layers_.enter("encoder", "mul.Tensor");
    hidden = hidden * cast(unsqueeze(mask, 2), DType::F32);
    Vars outputs;
    for (int64_t i = 0; i < model_.decoder_layers; ++i) {
      for (const Var each : keys_and_values(format("decoder.block.{}.layer.1.EncDecAttention", i), hidden))
        outputs.push_back(each);
    }
    return std::move(layers_.builder()).finish(outputs);
  }

  Graph decoder() && {
    const DecoderInputs inputs =
        add_decoder_inputs(layers_, {model_.decoder_layers, model_.head_count, model_.head_size, context_, context_});
    const Var source_mask = layers_.input("attention_mask", DType::I32, {1, context_});
    Var hidden = layers_.embedding("decoder.embed_tokens", inputs.token, {model_.vocabulary, model_.width});
    layers_.enter("decoder", "add.Tensor");
    const Var own_bias = decoder_position_bias(inputs.position) + inputs.mask_bias();
    const Var source_bias = Layers::mask_bias(source_mask);
    Vars outputs;
    for (int64_t i = 0; i < model_.decoder_layers; ++i) {
      const std::string layer = format("decoder.block.{}.layer", i);
      const Var normed = norm(layer + ".0.layer_norm", hidden);
      const std::string module = layer + ".0.SelfAttention";
      const Vars fresh = keys_and_values(module, normed);
      outputs.insert(outputs.end(), fresh.begin(), fresh.end());
      layers_.enter(module, "cat.default");
      hidden = attend(module, hidden, normed, inputs.cache_with(i, fresh), own_bias);
      hidden = attend(layer + ".1.EncDecAttention", hidden, norm(layer + ".1.layer_norm", hidden), inputs.cross[i],
                      source_bias);
      hidden = mlp(layer + ".2", hidden);
    }
    const Var logits = layers_.linear("lm_head", norm("decoder.final_layer_norm", hidden), model_.vocabulary);
    outputs.insert(outputs.begin(), logits);
    return std::move(layers_.builder()).finish(outputs);
  }

 private:
  /// Half of the buckets hold one distance each, and the others grow logarithmically. transformers rounds in float32.
  int64_t bucket_of(int64_t distance, int64_t bucket_count) const {
    const int64_t exact = bucket_count / 2;
    if (distance < exact) return distance;
    const auto span =
        static_cast<float>(std::log(static_cast<double>(model_.max_distance) / static_cast<double>(exact)));
    const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) / span;
    return std::min(exact + static_cast<int64_t>(share * static_cast<float>(bucket_count - exact)), bucket_count - 1);
  }

  /// Returns the first layer's biases of these buckets, with a row for each. All layers share them.
  Var biases_of(const std::string& stack, const Ints& buckets) {
    const std::string name = stack + ".block.0.layer.0.SelfAttention.relative_attention_bias.weight";
    const std::span<const float> table = layers_.tensor(name, {model_.bucket_count, model_.head_count}).values<float>();
    std::vector<float> rows;
    for (const int64_t bucket : buckets)
      std::ranges::copy(table.subspan(bucket * model_.head_count, model_.head_count), std::back_inserter(rows));
    return layers_.builder().constant(Tensor::of({std::ssize(buckets), model_.head_count}, rows), name);
  }

  Var encoder_position_bias() {
    const int64_t half = model_.bucket_count / 2;
    Ints buckets;
    for (int64_t query = 0; query < context_; ++query) {
      for (int64_t key = 0; key < context_; ++key)
        buckets.push_back((key > query ? half : 0) + bucket_of(std::abs(key - query), half));
    }
    return reshape(swap_axes(biases_of("encoder", buckets), 0, 1), {1, model_.head_count, context_, context_});
  }

  Var decoder_position_bias(Var position) {
    Ints buckets;
    for (int64_t distance = 0; distance < context_; ++distance)
      buckets.push_back(bucket_of(distance, model_.bucket_count));
    // The last slot is the new token's. No position lies beyond that slot's number, so its distance becomes 0.
    const Var slots = layers_.builder().constant(Tensor::of({1, context_}, sequence(0, context_)).to(DType::I32));
    const Var biases = gather(biases_of("decoder", buckets), 0, apply(kMax, position - slots, 0));
    return unsqueeze(swap_axes(biases, 1, 2), 2);
  }

  Var norm(const std::string& module, Var x) { return layers_.rms_norm(module, x, model_.epsilon); }

  Var heads_of(const std::string& module, Var x) {
    return Layers::split_heads(layers_.linear(module, x, model_.head_count * model_.head_size), model_.head_count);
  }

  Vars keys_and_values(const std::string& module, Var x) {
    const Var keys = swap_axes(heads_of(module + ".k", x), 2, 3);
    return {keys, heads_of(module + ".v", x)};
  }

  /// Returns `hidden` with the attention's result added. T5 does not scale its scores.
  Var attend(const std::string& module, Var hidden, Var normed, const Vars& seen, Var bias) {
    const Var attended = layers_.attention(module, heads_of(module + ".q", normed), seen[0], seen[1], {bias}, 1);
    return layers_.add_branch(module, hidden, layers_.linear(module + ".o", attended, model_.width));
  }

  Var mlp(const std::string& layer, Var hidden) {
    const std::string module = layer + ".DenseReluDense";
    const Var normed = norm(layer + ".layer_norm", hidden);
    const Var widened = layers_.linear(module + (model_.is_gated ? ".wi_0" : ".wi"), normed);
    layers_.enter(module, model_.activation + ".default");
    Var activated = layers_.builder().add(activation_named(model_.activation), {widened});
    if (model_.is_gated) {
      const Var gated = layers_.linear(module + ".wi_1", normed, widened.size(-1));
      layers_.enter(module, "mul.Tensor");
      activated = activated * gated;
    }
    return layers_.add_branch(layer, hidden, layers_.linear(module + ".wo", activated, model_.width));
  }

  const T5Checkpoint& model_;
  int64_t context_;
  Layers layers_;
};

}  // namespace

Graph t5_encoder(const T5Checkpoint& model, int64_t context) {
  // The position bias grows with the square of the context.
  constexpr int64_t kShortest = 8;
  constexpr int64_t kLongest = 2048;
  if (context < kShortest || context > kLongest)
    throw UsageError(format("for T5, {} must be from {} to {}", spelled("max_seq_len"), kShortest, kLongest));
  return with_context(model.folder.string(), [&] { return T5Builder(model, context).encoder(); });
}

Graph t5_decoder(const T5Checkpoint& model, int64_t context) {
  return with_context(model.folder.string(), [&] { return T5Builder(model, context).decoder(); });
}

drivers::TextToText float_text_to_text(const T5Checkpoint& model, int64_t context) {
  const Graph encoder = t5_encoder(model, context);
  return drivers::TextToText(on_host(encoder, t5_decoder(model, context)));
}

}  // namespace hexcast::tasks
