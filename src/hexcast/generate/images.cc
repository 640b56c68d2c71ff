#include "hexcast/generate/images.h"

#include "hexcast/base/error.h"

namespace hexcast::generate {
namespace {

bool holds_embeddings(const runtime::Port& port) {
  return port.dtype == DType::F32 && port.shape.size() == 3 && port.shape[0] == 1 && element_count(port.shape) > 0;
}

bool has_one_input_and_gives_embeddings(const Method& method) {
  return method.inputs.size() == 1 && method.outputs.size() == 1 && holds_embeddings(method.outputs[0]);
}

Tensor tensor_for(const runtime::Port& port, const std::function<Bytes(size_t)>& allocate) {
  return {port.dtype, port.shape, allocate(port.byte_size())};
}

/// The step of `taking_tokens`. It allocates nothing.
struct EmbeddingStep {
  const Tensors& operator()(bool needs_logits) {
    const std::span<const int32_t> given = tokens.values<int32_t>();
    std::ranges::transform(given, text_tokens.mutable_values<int32_t>().begin(),
                           [](Token token) { return token < kFirstImageToken ? token : 0; });
    const std::span<float> rows = embeddings.mutable_values<float>();
    std::ranges::copy(embed(true)[0].values<float>(), rows.begin());
    const size_t width = rows.size() / given.size();
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] < kFirstImageToken) continue;
      const std::span<const float> row = images->row(given[i]);
      if (row.size() != width) fail("the vision encoder belongs to another decoder");
      std::ranges::copy(row, &rows[i * width]);
    }
    return decode(needs_logits);
  }

  Tensor tokens;
  Tensor text_tokens;
  Tensor embeddings;
  std::shared_ptr<const ImageEmbeddings> images;
  Method::Step embed = nullptr;
  Method::Step decode = nullptr;
};

}  // namespace

ImageEmbeddings::ImageEmbeddings(std::optional<Method> encoder, const std::function<Bytes(size_t)>& allocate) {
  if (!encoder) return;
  if (!has_one_input_and_gives_embeddings(*encoder)) fail("the vision encoder does not take an image to embeddings");
  encoder_input_ = tensor_for(encoder->inputs[0], allocate);
  encode_ = encoder->bind({encoder_input_});
}

void ImageEmbeddings::show(const std::vector<Image>& images) {
  if (!encode_) return;
  std::erase_if(by_first_token_,
                [&](const auto& known) { return std::ranges::count(images, known.first, &Image::first_token) == 0; });
  for (const Image& image : images) {
    if (by_first_token_.contains(image.first_token)) continue;
    if (image.pixel_values.size() != encoder_input_.size())
      fail("the vision encoder takes {}, but the image has {}", to_string(encoder_input_.shape()),
           to_string(image.pixel_values.shape()));
    encoder_input_.assign(image.pixel_values);
    const Tensor& embeddings = encode_(true)[0];
    if (embeddings.shape()[1] != image.token_count)
      fail("the vision encoder gives {}, but {} says {}", count_of(embeddings.shape()[1], "token"), kImageSettingsFile,
           image.token_count);
    add(image.first_token, embeddings.clone());
  }
}

std::span<const float> ImageEmbeddings::row(Token token) const {
  auto found = by_first_token_.upper_bound(token);
  if (found == by_first_token_.begin() || token - std::prev(found)->first >= std::prev(found)->second.shape()[1])
    fail("the text has a token of an image that the model has not seen");
  const auto& [first_token, embeddings] = *--found;
  const int64_t width = embeddings.shape()[2];
  return embeddings.values<float>().subspan((token - first_token) * width, width);
}

Method taking_tokens(const Method& decoder, const Method& token_embedding,
                     const std::shared_ptr<const ImageEmbeddings>& images,
                     const std::function<Bytes(size_t)>& allocate) {
  const runtime::Port& embeddings = decoder.inputs.at(0);
  if (!holds_embeddings(embeddings) || !has_one_input_and_gives_embeddings(token_embedding) ||
      token_embedding.outputs[0].shape != embeddings.shape || token_embedding.inputs[0].dtype != DType::I32 ||
      token_embedding.width() != embeddings.shape[1])
    fail("the token embedding belongs to another decoder");

  Method method = decoder;
  method.inputs[0] = token_embedding.inputs[0];
  method.bind = [=](Tensors inputs) -> Method::Step {
    EmbeddingStep step = {inputs[0], tensor_for(token_embedding.inputs[0], allocate),
                          tensor_for(decoder.inputs[0], allocate), images};
    step.embed = token_embedding.bind({step.text_tokens});
    inputs[0] = step.embeddings;
    step.decode = decoder.bind(inputs);
    return step;
  };
  return method;
}

}  // namespace hexcast::generate
