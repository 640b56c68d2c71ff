#include "hexcast/tasks/speech/whisper_graphs.h"

#include "hexcast/tasks/encoder_decoder.h"

namespace hexcast::tasks {
namespace {

using namespace ir;

class WhisperBuilder {
 public:
  explicit WhisperBuilder(const WhisperCheckpoint& model) : model_(model), layers_(model.tensors) {}

  Graph encoder() && {
    const Var hidden = encode();
    Vars outputs;
    for (int64_t i = 0; i < model_.decoder.layer_count; ++i) {
      for (const Var each : cross_keys_and_values(i, hidden)) outputs.push_back(each);
    }
    return std::move(layers_.builder()).finish(outputs);
  }

  Graph decoder() && {
    const auto [layer_count, heads, context] = model_.decoder;
    const DecoderInputs inputs =
        add_decoder_inputs(layers_, {layer_count, heads, model_.width / heads, context, model_.encoder.position_count});
    Vars outputs;
    const auto with_cache = [&](int64_t layer, const Vars& fresh) {
      outputs.insert(outputs.end(), fresh.begin(), fresh.end());
      return inputs.cache_with(layer, fresh);
    };
    const Var hidden = embed(inputs.token, inputs.position);
    const Var logits = decode(hidden, inputs.mask_bias(), with_cache, inputs.cross);
    outputs.insert(outputs.begin(), logits);
    return std::move(layers_.builder()).finish(outputs);
  }

  Graph runner_encoder() && { return std::move(layers_.builder()).finish({encode()}); }

  Graph runner_decoder(int64_t context) && {
    const int64_t heads = model_.decoder.head_count;
    const Var token = layers_.input("token", DType::I64, {1, 1});
    const Var mask = layers_.input("mask", DType::F32, {1, 1, 1, context});
    const Var encoded = layers_.input("hidden_states", DType::F32, {1, model_.encoder.position_count, model_.width});
    const Var position = layers_.input("position", DType::I64, {1});
    Vars caches;
    Tensors zeros;
    std::vector<Vars> cross;
    for (int64_t i = 0; i < model_.decoder.layer_count; ++i) {
      caches.push_back(layers_.input(format("self_keys_{}", i), DType::F32, {1, heads, model_.width / heads, context}));
      caches.push_back(
          layers_.input(format("self_values_{}", i), DType::F32, {1, heads, context, model_.width / heads}));
      cross.push_back(cross_keys_and_values(i, encoded));
    }
    for (const Var cache : caches) zeros.push_back(Tensor::full(DType::F32, cache.shape(), 0));

    const Var hidden = embed(token, unsqueeze(position, 0));
    const Var is_new = apply(kEqual, layers_.builder().constant(Tensor::of({context}, sequence(0, context))), position);
    const auto with_cache = [&](int64_t layer, const Vars& fresh) {
      caches[2 * layer] = where(is_new, fresh[0], caches[2 * layer]);
      caches[2 * layer + 1] = where(unsqueeze(is_new, 1), fresh[1], caches[2 * layer + 1]);
      return Vars{caches[2 * layer], caches[2 * layer + 1]};
    };
    const Var logits = decode(hidden, mask, with_cache, cross);
    caches.insert(caches.begin(), logits);
    return std::move(layers_.builder()).finish(caches, zeros);
  }

 private:
  Var encode() {
    const int64_t positions = model_.encoder.position_count;
    const Var features = layers_.input("input_features", DType::F32, {1, model_.mel_bins, 2 * positions});
    const Var embedded = convolve("encoder.conv2", convolve("encoder.conv1", unsqueeze(features, 2), 1), 2);
    layers_.enter("encoder", "add.Tensor");
    Var hidden = swap_axes(squeeze(embedded, 2), 1, 2) +
                 layers_.weight("encoder.embed_positions.weight", {positions, model_.width});
    for (int64_t i = 0; i < model_.encoder.layer_count; ++i) {
      const std::string layer = format("encoder.layers.{}", i);
      const Var normed = norm(layer + ".self_attn_layer_norm", hidden);
      const Vars own = keys_and_values(layer + ".self_attn", normed, model_.encoder.head_count);
      hidden = mlp(layer, attend(layer + ".self_attn", hidden, normed, own, {}));
    }
    return norm("encoder.layer_norm", hidden);
  }

  Vars cross_keys_and_values(int64_t layer, Var encoded) {
    return keys_and_values(format("decoder.layers.{}.encoder_attn", layer), encoded, model_.decoder.head_count);
  }

  Var embed(Var token, Var position) {
    const Var word = layers_.embedding("decoder.embed_tokens", token, {model_.vocabulary, model_.width});
    const Var place =
        layers_.embedding("decoder.embed_positions", position, {model_.decoder.position_count, model_.width});
    layers_.enter("decoder", "add.Tensor");
    return word + place;
  }

  /// Returns the logits. `with_cache` takes a layer's new key and value to all that its attention sees.
  Var decode(Var hidden, Var bias, const std::function<Vars(int64_t layer, const Vars& fresh)>& with_cache,
             const std::vector<Vars>& cross) {
    for (int64_t i = 0; i < model_.decoder.layer_count; ++i) {
      const std::string layer = format("decoder.layers.{}", i);
      const Var normed = norm(layer + ".self_attn_layer_norm", hidden);
      const Vars fresh = keys_and_values(layer + ".self_attn", normed, model_.decoder.head_count);
      layers_.enter(layer + ".self_attn", "cat.default");
      hidden = attend(layer + ".self_attn", hidden, normed, with_cache(i, fresh), {bias});
      hidden = attend(layer + ".encoder_attn", hidden, norm(layer + ".encoder_attn_layer_norm", hidden), cross[i], {});
      hidden = mlp(layer, hidden);
    }
    return layers_.linear("proj_out", norm("decoder.layer_norm", hidden), model_.vocabulary);
  }

  Var norm(const std::string& module, Var x) { return layers_.layer_norm(module, x, 1e-5); }

  /// A 1D convolution with its GELU, on an image of one row.
  Var convolve(const std::string& module, Var x, int64_t stride) {
    layers_.enter(module, "conv1d.default");
    const Var weights = unsqueeze(layers_.weight(module + ".weight", {model_.width, x.size(1), 3}), 2);
    const Var bias = layers_.weight(module + ".bias", {model_.width});
    const Var sums = layers_.builder().add(Conv{{1, stride}, {0, 1}, {1, 1}}, {x, weights, bias});
    layers_.enter("encoder", "gelu.default");
    return apply(kGelu, sums);
  }

  Vars keys_and_values(const std::string& module, Var x, int64_t heads) {
    const Var keys = swap_axes(Layers::split_heads(layers_.linear(module + ".k_proj", x, model_.width), heads), 2, 3);
    return {keys, Layers::split_heads(layers_.linear(module + ".v_proj", x, model_.width), heads)};
  }

  /// Returns `hidden` with the attention's result added.
  Var attend(const std::string& module, Var hidden, Var normed, const Vars& seen, const Vars& biases) {
    const Var queries = Layers::split_heads(layers_.linear(module + ".q_proj", normed, model_.width), seen[0].size(1));
    const Var attended = layers_.attention(module, queries, seen[0], seen[1], biases);
    return layers_.add_branch(module, hidden, layers_.linear(module + ".out_proj", attended, model_.width));
  }

  Var mlp(const std::string& layer, Var hidden) {
    const Var widened = layers_.linear(layer + ".fc1", norm(layer + ".final_layer_norm", hidden));
    layers_.enter(layer, model_.activation + ".default");
    const Var activated = layers_.builder().add(activation_named(model_.activation), {widened});
    return layers_.add_branch(layer, hidden, layers_.linear(layer + ".fc2", activated, model_.width));
  }

  const WhisperCheckpoint& model_;
  Layers layers_;
};

}  // namespace

Graph whisper_encoder(const WhisperCheckpoint& model) {
  return with_context(model.folder.string(), [&] { return WhisperBuilder(model).encoder(); });
}

Graph whisper_decoder(const WhisperCheckpoint& model) {
  return with_context(model.folder.string(), [&] { return WhisperBuilder(model).decoder(); });
}

Graph whisper_encoder_for_runner(const WhisperCheckpoint& model) { return WhisperBuilder(model).runner_encoder(); }

Graph whisper_decoder_for_runner(const WhisperCheckpoint& model, int64_t context) {
  return WhisperBuilder(model).runner_decoder(context);
}

drivers::Transcriber float_transcriber(const WhisperCheckpoint& model) {
  drivers::EncoderDecoder methods = on_host(whisper_encoder(model), whisper_decoder(model));
  return with_context(model.folder.string(), [&] {
    return drivers::Transcriber(model.settings, generate::parse_tokenizer_json(model.tokenizer), std::move(methods));
  });
}

}  // namespace hexcast::tasks
