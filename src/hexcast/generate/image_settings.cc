#include "hexcast/generate/image_settings.h"

namespace hexcast::generate {
namespace {

constexpr int kImageSettingsVersion = 1;
constexpr int64_t kLongestEdge = 4096;

/// As in transformers, the shorter side is rounded up to an even number.
Tensor with_longest_edge(const Tensor& pixels, int64_t edge, Filter filter) {
  const int64_t height = pixels.shape()[0];
  const int64_t width = pixels.shape()[1];
  const double aspect_ratio = static_cast<double>(width) / static_cast<double>(height);
  const auto even = [](double size) { return std::max<int64_t>(round_up(static_cast<int64_t>(size), 2), 1); };
  const auto length = static_cast<double>(edge);
  return width >= height ? resized(pixels, even(length / aspect_ratio), edge, filter)
                         : resized(pixels, edge, even(length * aspect_ratio), filter);
}

}  // namespace

Image ImageSettings::prepare(const Tensor& pixels, int64_t number) const {
  if (number >= (INT32_MAX - kFirstImageToken) / token_count) fail("the model has seen too many images; load it again");
  const Tensor scaled = longest_edge > 0 ? with_longest_edge(pixels, longest_edge, filter) : pixels;
  Tensor tile = resized(scaled, tile_size, tile_size, filter).to(DType::F32);
  const std::span<float> values = tile.mutable_values<float>();
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = (static_cast<float>(values[i] * factor) - mean[i % 3]) / deviation[i % 3];
  return {static_cast<Token>(kFirstImageToken + number * token_count), token_count,
          tile.transposed({2, 0, 1}).reshaped({1, 3, tile_size, tile_size})};
}

Tokens ImageSettings::expand(const Tokens& text, const std::vector<Image>& images) const {
  if (const size_t count = std::ranges::count(text, placeholder); count != images.size())
    fail("the chat has {}, but the token for an image {}; a message must not spell that token",
         count_of(images.size(), "image"), count_of(count, "time"));
  Tokens tokens;
  auto image = images.begin();
  for (const Token token : text) {
    if (token != placeholder) {
      tokens.push_back(token);
      continue;
    }
    tokens.insert(tokens.end(), before.begin(), before.end());
    for (Token row = 0; row < token_count; ++row) tokens.push_back(image->first_token + row);
    tokens.insert(tokens.end(), after.begin(), after.end());
    ++image;
  }
  return tokens;
}

void check_settings(const ImageSettings& settings) {
  if (settings.filter != Filter::Lanczos && settings.filter != Filter::Bilinear)
    fail("hexcast resizes images only with resample 1 (Lanczos) or 2 (bilinear)");
  if (std::min(settings.tile_size, settings.token_count) < 1 || settings.longest_edge < 0 ||
      std::max({settings.tile_size, settings.token_count, settings.longest_edge}) > kLongestEdge)
    fail("an image's sizes and its number of tokens must be from 1 to {}", kLongestEdge);
  if (settings.mean.size() != 3 || settings.deviation.size() != 3 || !(std::ranges::min(settings.deviation) > 0))
    fail("an image needs 3 means and 3 positive standard deviations");
}

Json describe_settings(const ImageSettings& settings) {
  return {{"format_version", kImageSettingsVersion},  {"image_token", settings.placeholder},
          {"tokens_before", settings.before},         {"tokens_after", settings.after},
          {"tokens_per_image", settings.token_count}, {"longest_edge", settings.longest_edge},
          {"tile_size", settings.tile_size},          {"resample", settings.filter},
          {"rescale_factor", settings.factor},        {"image_mean", settings.mean},
          {"image_std", settings.deviation}};
}

ImageSettings read_image_settings(const Path& file) {
  const Json json = read_json(file);
  return with_json_context(file.string(), [&] {
    if (const int version = json.at("format_version"); version > kImageSettingsVersion)
      fail("has version {}, and this release reads up to {}; upgrade hexcast", version, kImageSettingsVersion);
    ImageSettings settings = {json.at("image_token"),      json.at("tokens_before"),  json.at("tokens_after"),
                              json.at("tokens_per_image"), json.at("longest_edge"),   json.at("tile_size"),
                              json.at("resample"),         json.at("rescale_factor"), json.at("image_mean"),
                              json.at("image_std")};
    check_settings(settings);
    return settings;
  });
}

}  // namespace hexcast::generate
