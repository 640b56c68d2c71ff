#pragma once

#include <map>

#include "hexcast/generate/method.h"
#include "hexcast/generate/tokenizer/bpe.h"

// In a text, each row of an image's embeddings has a token of its own, beyond any vocabulary. So the KV cache tells two
// images apart as it does two words, and nothing else in decoding needs to know of images.

namespace hexcast::generate {

inline constexpr Token kFirstImageToken = 1 << 24;
/// The file beside a bundle's tokenizer that says how an image is prepared.
inline constexpr const char* kImageSettingsFile = "vision.json";

struct Image {
  Token first_token;
  int64_t token_count;
  /// The vision encoder's input. It may be empty once the model has seen the image.
  Tensor pixel_values = {};
};

/// The embeddings of the images in a text.
class ImageEmbeddings {
 public:
  /// Without a vision encoder, embeddings can only be added.
  explicit ImageEmbeddings(std::optional<Method> encoder = std::nullopt,
                           const std::function<Bytes(size_t)>& allocate = Bytes::allocate);

  /// Encodes the images that are new, and forgets those that are not listed.
  void show(const std::vector<Image>& images);
  /// The embeddings are [1, tokens, width].
  void add(Token first_token, Tensor embeddings) { by_first_token_[first_token] = std::move(embeddings); }
  /// Fails on a token of no image.
  std::span<const float> row(Token token) const;
  const std::map<Token, Tensor>& all() const { return by_first_token_; }

 private:
  Tensor encoder_input_;
  Method::Step encode_ = nullptr;
  std::map<Token, Tensor> by_first_token_;
};

/// Takes a decoder's method whose first input is embeddings [1, tokens, width], and returns one that takes tokens.
Method taking_tokens(const Method& decoder, const Method& token_embedding,
                     const std::shared_ptr<const ImageEmbeddings>& images,
                     const std::function<Bytes(size_t)>& allocate = Bytes::allocate);

}  // namespace hexcast::generate
