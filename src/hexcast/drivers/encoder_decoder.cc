#include "hexcast/drivers/encoder_decoder.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast::drivers {
namespace {

Tensors zeros_for(const std::vector<runtime::Port>& ports, const std::function<Bytes(size_t)>& allocate) {
  std::vector<size_t> sizes;
  for (const runtime::Port& port : ports) sizes.push_back(port.byte_size());
  const std::vector<Bytes> buffers = runtime::allocate_together(allocate, sizes);
  Tensors tensors;
  for (const runtime::Port& port : ports) {
    Tensor& tensor = tensors.emplace_back(port.dtype, port.shape, buffers[tensors.size()]);
    tensor.assign(Tensor::full(port.dtype, port.shape, port.zero_point()));
  }
  return tensors;
}

/// Keys have their slots along the last axis, and values along the one before.
int64_t slot_axis_of(size_t cache) { return cache % 2 == 0 ? 3 : 2; }

}  // namespace

EncoderDecoder::EncoderDecoder(const generate::Method& encoder, const generate::Method& decoder,
                               const std::function<Bytes(size_t)>& allocate)
    : encoder_(encoder), decoder_(decoder) {
  check_ports();
  encoder_inputs_ = zeros_for(encoder.inputs, allocate);
  decoder_inputs_ = zeros_for(decoder.inputs, allocate);
  run_encoder_ = encoder.bind(encoder_inputs_);
  run_decoder_ = decoder.bind(decoder_inputs_);
}

EncoderDecoder EncoderDecoder::of_program(const pte::Program& program, const runtime::Platform& platform) {
  return {generate::open_method(find_method(program, kEncoderMethod), platform),
          generate::open_method(find_method(program, kDecoderMethod), platform), platform.allocate};
}

void EncoderDecoder::check_ports() const {
  const std::vector<runtime::Port>& inputs = decoder_.inputs;
  bool fits = (encoder_.inputs.size() == 1 || has_source_mask()) && !decoder_.outputs.empty() &&
              encoder_.outputs.size() == cache_count() &&
              inputs.size() == kLeadingInputs + 2 * cache_count() + (has_source_mask() ? 1 : 0);
  if (fits && has_source_mask()) {
    for (const runtime::Port& port : {encoder_.inputs[0], encoder_.inputs[1], inputs.back()})
      fits = fits && port.dtype == DType::I32 && port.shape == Shape{1, element_count(input_shape())};
  }
  for (size_t i = 0; fits && i < kLeadingInputs; ++i)
    fits = inputs[i].dtype == DType::I32 && element_count(inputs[i].shape) > 0;
  for (size_t i = 0; fits && i < cache_count(); ++i) {
    const Shape& entry = decoder_.outputs[1 + i].shape;
    fits = entry.size() == 4 && entry[slot_axis_of(i)] == 1 &&
           inputs[kLeadingInputs + i].shape == with_item(entry, slot_axis_of(i), element_count(inputs[2].shape)) &&
           inputs[kLeadingInputs + cache_count() + i].shape == encoder_.outputs[i].shape;
  }
  if (!fits) fail("its methods are not the encoder and the decoder of one model");
}

void EncoderDecoder::encode(const Tensors& inputs) {
  for (size_t i = 0; i < encoder_inputs_.size(); ++i)
    encoder_inputs_[i].assign(encoder_.inputs[i].from_reals(inputs.at(i)));
  if (has_source_mask()) decoder_inputs_.back().assign(encoder_inputs_[1]);
  const Tensors& outputs = run_encoder_(true);
  // Each method has encodings of its own. Converting once spares the decoder a conversion at each token.
  for (size_t i = 0; i < cache_count(); ++i) {
    const size_t port = kLeadingInputs + cache_count() + i;
    decoder_inputs_[port].assign(decoder_.inputs[port].from_reals(encoder_.outputs[i].to_reals(outputs[i])));
  }
  position_ = 0;
  std::ranges::fill(decoder_inputs_[2].mutable_values<int32_t>(), 0);
  after_each_call_();
}

void EncoderDecoder::store(size_t cache, const Tensor& entry) {
  Tensor& target = decoder_inputs_[kLeadingInputs + cache];
  const Tensor encoded = decoder_.inputs[kLeadingInputs + cache].from_reals(entry);
  const AxisView view(target.shape(), slot_axis_of(cache));
  const size_t run = view.inner * size_of(target.dtype());
  for (int64_t row = 0; row < view.outer; ++row)
    std::memcpy(target.mutable_data() + (row * view.size + position_) * run, encoded.bytes().data() + row * run, run);
}

std::vector<float> EncoderDecoder::step(generate::Token token) {
  if (position_ >= context()) fail("the decoder has room for only {} tokens", context());
  if (token < 0 || token >= vocabulary()) fail("the model has no token {}", token);
  decoder_inputs_[0].mutable_values<int32_t>()[0] = token;
  decoder_inputs_[1].mutable_values<int32_t>()[0] = static_cast<int32_t>(position_);
  const Tensors& outputs = run_decoder_(true);
  if (position_ + 1 < context()) {
    for (size_t i = 0; i < cache_count(); ++i) store(i, decoder_.outputs[1 + i].to_reals(outputs[1 + i]));
    decoder_inputs_[2].mutable_values<int32_t>()[position_] = 1;
  }
  ++position_;
  after_each_call_();
  return decoder_.outputs[0].to_reals(outputs[0]).to_vector<float>();
}

}  // namespace hexcast::drivers
