#pragma once

#include "hexcast/base/json.h"
#include "hexcast/base/resample.h"
#include "hexcast/generate/images.h"

namespace hexcast::generate {

/// What a chat template writes for an image.
inline constexpr const char* kImagePlaceholder = "<image>";

/// How an image enters a chat. An image is one tile, as with `do_image_splitting=False` in transformers.
struct ImageSettings {
  /// The token that the chat template writes for an image, and the tokens that go around the image's own.
  Token placeholder = 0;
  Tokens before = {};
  Tokens after = {};
  int64_t token_count = 0;

  /// An image is first resized to this longest edge, unless that is 0, and then to the tile's square.
  int64_t longest_edge = 0;
  int64_t tile_size = 0;
  Filter filter = Filter::Lanczos;
  /// For each of red, green and blue: value = (pixel * factor - mean) / deviation.
  double factor = 1;
  std::vector<float> mean = {};
  std::vector<float> deviation = {};

  /// Prepares RGB pixels, uint8 [height, width, 3]. The images of one model need different numbers, from 0 on.
  Image prepare(const Tensor& pixels, int64_t number) const;
  /// Puts each image's tokens in the place of its placeholder.
  Tokens expand(const Tokens& text, const std::vector<Image>& images) const;
};

/// Fails on settings that make no sense.
void check_settings(const ImageSettings& settings);

Json describe_settings(const ImageSettings& settings);
ImageSettings read_image_settings(const Path& file);

}  // namespace hexcast::generate
