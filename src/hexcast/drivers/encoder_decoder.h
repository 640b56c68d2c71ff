#pragma once

#include "hexcast/generate/method.h"
#include "hexcast/generate/tokenizer/bpe.h"
#include "hexcast/runtime/platform.h"

namespace hexcast::drivers {

inline constexpr const char* kEncoderMethod = "encoder";
inline constexpr const char* kDecoderMethod = "decoder";

/// Runs an encoder once, and then its decoder token by token.
///
/// The encoder returns each layer's cross-attention keys [1, heads, size, frames] and values [1, heads, frames, size].
/// The decoder takes a token, its position and a mask of the filled slots, all int32; then each layer's cached keys and
/// values, in the same layout; and then the encoder's outputs. It returns logits, and each layer's new key and value.
/// An encoder of text has a second input, the int32 mask of its tokens, which the decoder takes as its last.
class EncoderDecoder {
 public:
  static constexpr size_t kLeadingInputs = 3;

  /// `allocate` gives the memory of the inputs.
  EncoderDecoder(const generate::Method& encoder, const generate::Method& decoder,
                 const std::function<Bytes(size_t)>& allocate = Bytes::allocate);
  static EncoderDecoder of_program(const pte::Program& program, const runtime::Platform& platform);

  const Shape& input_shape() const { return encoder_.inputs[0].shape; }
  bool has_source_mask() const { return encoder_.inputs.size() == 2; }
  int64_t vocabulary() const { return element_count(decoder_.outputs[0].shape); }
  /// The most tokens that can be fed after one `encode`.
  int64_t context() const { return decoder_inputs_[2].size() + 1; }
  int64_t position() const { return position_; }
  /// The decoder's inputs as they are now.
  const Tensors& decoder_inputs() const { return decoder_inputs_; }
  /// The callback may throw to end the work.
  void after_each_call(std::function<void()> callback) { after_each_call_ = std::move(callback); }

  /// Computes the cross-attention cache, and starts the decoder afresh.
  void encode(const Tensors& inputs);
  /// Feeds a token, and returns the logits of the next.
  std::vector<float> step(generate::Token token);

 private:
  size_t cache_count() const { return decoder_.outputs.size() - 1; }
  void check_ports() const;
  void store(size_t cache, const Tensor& entry);

  generate::Method encoder_;
  generate::Method decoder_;
  Tensors encoder_inputs_;
  Tensors decoder_inputs_;
  generate::Method::Step run_encoder_;
  generate::Method::Step run_decoder_;
  std::function<void()> after_each_call_ = [] {};
  int64_t position_ = 0;
};

}  // namespace hexcast::drivers
