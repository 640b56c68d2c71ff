#include "hexcast/tasks/encoder_decoder.h"

#include "hexcast/base/progress.h"
#include "hexcast/llm/host.h"
#include "hexcast/passes/passes.h"

namespace hexcast::tasks {

using namespace ir;

Var DecoderInputs::mask_bias() const {
  return Layers::mask_bias(concat({mask, full(mask.builder(), DType::I32, {1, 1}, 1)}, 1));
}

Vars DecoderInputs::cache_with(int64_t layer, const Vars& fresh) const {
  return {concat({cache[layer][0], fresh[0]}, 3), concat({cache[layer][1], fresh[1]}, 2)};
}

DecoderInputs add_decoder_inputs(Layers& layers, const DecoderSizes& sizes) {
  const auto add_cache = [&](const char* kind, int64_t slots) {
    std::vector<Vars> cache;
    for (int64_t i = 0; i < sizes.layer_count; ++i) {
      cache.push_back(
          {layers.input(format("{}_keys_{}", kind, i), DType::F32, {1, sizes.head_count, sizes.head_size, slots}),
           layers.input(format("{}_values_{}", kind, i), DType::F32, {1, sizes.head_count, slots, sizes.head_size})});
    }
    return cache;
  };
  return {layers.input("token", DType::I32, {1, 1}), layers.input("position", DType::I32, {1, 1}),
          layers.input("cache_mask", DType::I32, {1, sizes.context - 1}), add_cache("self", sizes.context - 1),
          add_cache("cross", sizes.source_length)};
}

drivers::EncoderDecoder on_host(const Graph& encoder, const Graph& decoder) {
  return {llm::host_method(passes::simplify(encoder)), llm::host_method(passes::simplify(decoder))};
}

llm::Predictions compare_answers(drivers::EncoderDecoder& floats, drivers::EncoderDecoder& quantized,
                                 const std::vector<WholeAnswer>& answers) {
  llm::Predictions predictions;
  Progress progress("Comparing whole answers", answers.size());
  for (const WholeAnswer& answer : answers) {
    floats.encode(answer.encoder_inputs);
    quantized.encode(answer.encoder_inputs);
    const Shape row = {1, floats.vocabulary()};
    for (const generate::Token token : answer.fed)
      predictions.add(Tensor::of(row, floats.step(token)), Tensor::of(row, quantized.step(token)));
    progress.step();
  }
  return predictions;
}

void DecoderSteps::add(drivers::EncoderDecoder& model, generate::Tokens tokens, const generate::Tokens& filling) {
  for (size_t i = 0; !filling.empty() && model.position() < model.context(); ++i)
    model.step(tokens.emplace_back(filling[i % filling.size()]));

  // All steps share the final KV cache, whose later entries the mask hides.
  Tensors inputs;
  for (const Tensor& input : model.decoder_inputs()) inputs.push_back(input.clone());
  std::vector<Tensors>& steps = steps_.emplace_back();
  for (const size_t position : evenly_spaced(tokens.size(), steps_of_text_)) {
    std::vector<int32_t> mask(position, 1);
    mask.resize(model.context() - 1);
    inputs[0] = Tensor::full(DType::I32, {1, 1}, tokens[position]);
    inputs[1] = Tensor::full(DType::I32, {1, 1}, static_cast<double>(position));
    inputs[2] = Tensor::of({1, std::ssize(mask)}, mask);
    steps.push_back(inputs);
  }
}

std::vector<SampleItem> DecoderSteps::samples() const {
  std::vector<SampleItem> samples;
  for (size_t step = 0; step < steps_of_text_; ++step) {
    for (const std::vector<Tensors>& of_text : steps_) {
      if (step < of_text.size()) samples.push_back(sample_of(of_text[step]));
    }
  }
  return samples;
}

}  // namespace hexcast::tasks
