#include "hexcast/tasks/speech/whisper_graphs.h"

#include "hexcast/tasks/encoder_decoder.h"

namespace hexcast::tasks {
namespace {

using namespace ir;

class WhisperBuilder {
 public:
  explicit WhisperBuilder(const WhisperCheckpoint& model) : model_(model), layers_(model.tensors) {}

  Graph encoder() && {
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
    hidden = norm("encoder.layer_norm", hidden);
    Vars outputs;
    for (int64_t i = 0; i < model_.decoder.layer_count; ++i) {
      const std::string module = format("decoder.layers.{}.encoder_attn", i);
      for (const Var each : keys_and_values(module, hidden, model_.decoder.head_count)) outputs.push_back(each);
    }
    return std::move(layers_.builder()).finish(outputs);
  }

  Graph decoder() && {
    const auto [layer_count, heads, context] = model_.decoder;
    const DecoderInputs inputs =
        add_decoder_inputs(layers_, {layer_count, heads, model_.width / heads, context, model_.encoder.position_count});
    const Var word = layers_.embedding("decoder.embed_tokens", inputs.token, {model_.vocabulary, model_.width});
    const Var place = layers_.embedding("decoder.embed_positions", inputs.position, {context, model_.width});
    layers_.enter("decoder", "add.Tensor");
    Var hidden = word + place;
    const Var bias = inputs.mask_bias();
    Vars outputs;
    for (int64_t i = 0; i < model_.decoder.layer_count; ++i) {
      const std::string layer = format("decoder.layers.{}", i);
      const Var normed = norm(layer + ".self_attn_layer_norm", hidden);
      const Vars fresh = keys_and_values(layer + ".self_attn", normed, model_.decoder.head_count);
      outputs.insert(outputs.end(), fresh.begin(), fresh.end());
      layers_.enter(layer + ".self_attn", "cat.default");
      hidden = attend(layer + ".self_attn", hidden, normed, inputs.cache_with(i, fresh), {bias});
      hidden = attend(layer + ".encoder_attn", hidden, norm(layer + ".encoder_attn_layer_norm", hidden),
                      inputs.cross[i], {});
      hidden = mlp(layer, hidden);
    }
    outputs.insert(outputs.begin(), layers_.linear("proj_out", norm("decoder.layer_norm", hidden), model_.vocabulary));
    return std::move(layers_.builder()).finish(outputs);
  }

 private:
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

drivers::Transcriber float_transcriber(const WhisperCheckpoint& model) {
  drivers::EncoderDecoder methods = on_host(whisper_encoder(model), whisper_decoder(model));
  return with_context(model.folder.string(), [&] {
    return drivers::Transcriber(model.settings, generate::parse_tokenizer_json(model.tokenizer), std::move(methods));
  });
}

}  // namespace hexcast::tasks
