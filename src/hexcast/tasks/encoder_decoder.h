#pragma once

#include "hexcast/drivers/encoder_decoder.h"
#include "hexcast/llm/evaluations/evaluations.h"
#include "hexcast/tasks/layers.h"
#include "hexcast/tasks/method_samples.h"

// What Whisper and T5 share, as models with an encoder and a decoder.

namespace hexcast::tasks {

struct DecoderSizes {
  int64_t layer_count;
  int64_t head_count;
  int64_t head_size;
  /// The decoder's tokens, and the encoder's positions.
  int64_t context;
  int64_t source_length;
};

/// The inputs that drivers/encoder_decoder.h describes. A cache has the keys and the values of each layer.
struct DecoderInputs {
  ir::Var token;
  ir::Var position;
  ir::Var mask;
  std::vector<ir::Vars> cache;
  std::vector<ir::Vars> cross;

  /// A bias for the scores of the cached tokens and then of the new one.
  ir::Var mask_bias() const;
  /// Joins the new token's key and value to a layer's cache.
  ir::Vars cache_with(int64_t layer, const ir::Vars& fresh) const;
};

DecoderInputs add_decoder_inputs(Layers& layers, const DecoderSizes& sizes);

/// Both methods on the host engine, in floats or quantized.
drivers::EncoderDecoder on_host(const ir::Graph& encoder, const ir::Graph& decoder);

/// The encoder's inputs, and the tokens that the float decoder was fed while it answered.
struct WholeAnswer {
  Tensors encoder_inputs;
  generate::Tokens fed;
};

struct EncoderDecoderSamples {
  MethodSamples encoder;
  MethodSamples decoder;
  /// The answers from which the samples come.
  std::vector<WholeAnswer> calibrated_on = {};
  std::vector<WholeAnswer> held_out = {};
};

/// Feeds the answers to both models, so that the errors of the encoder and of all cached steps add up as they do in
/// use.
llm::Predictions compare_answers(drivers::EncoderDecoder& floats, drivers::EncoderDecoder& quantized,
                                 const std::vector<WholeAnswer>& answers);

/// Collects the decoder's inputs at some steps of several texts.
class DecoderSteps {
 public:
  explicit DecoderSteps(size_t steps_of_text) : steps_of_text_(steps_of_text) {}

  /// The model has just been fed `tokens`. Texts rarely fill the context, so it is then fed `filling`
  /// again and again, if that is not empty, to reach the late positions.
  void add(drivers::EncoderDecoder& model, generate::Tokens tokens, const generate::Tokens& filling);
  /// The texts take turns, so that any part of the list has steps of all.
  std::vector<SampleItem> samples() const;

 private:
  size_t steps_of_text_;
  std::vector<std::vector<Tensors>> steps_;
};

}  // namespace hexcast::tasks
