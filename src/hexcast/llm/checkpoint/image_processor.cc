// The settings of SmolVLM's and Idefics3's processor. The defaults are those of transformers.

#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/checkpoint/vision_sizes.h"

namespace hexcast::llm {
namespace {

/// transformers 5 saves these settings within the processor's, and earlier releases in a file of their own.
Json image_processor_in(const Path& folder) {
  const Path processor = folder / "processor_config.json";
  const Json own = exists(processor) ? read_json(processor).value("image_processor", Json()) : Json();
  return own.is_null() ? read_json(folder / "preprocessor_config.json") : own;
}

generate::Token added_token(const generate::Tokenizer& tokenizer, const char* text) {
  const std::optional<generate::Token> token = tokenizer.find_added(text);
  if (!token) fail("the tokenizer lacks the token {}", text);
  return *token;
}

std::vector<float> for_each_channel(const Json& json, const char* key, float without_normalization) {
  if (!json.value("do_normalize", true)) return std::vector<float>(3, without_normalization);
  const Json given = json.value(key, Json(0.5));
  return given.is_array() ? given.get<std::vector<float>>() : std::vector<float>(3, given.get<float>());
}

generate::ImageSettings settings_of(const Json& processor, const Json& config, const generate::Tokenizer& tokenizer) {
  const generate::Token around = added_token(tokenizer, "<fake_token_around_image>");
  generate::ImageSettings settings = {added_token(tokenizer, generate::kImagePlaceholder), {around}, {around}};
  std::ranges::copy(tokenizer.encode("<global-img>"), std::back_inserter(settings.before));

  constexpr int64_t kUsualTile = 364;
  if (processor.value("do_resize", true))
    settings.longest_edge = processor.value("/size/longest_edge"_json_pointer, 4 * kUsualTile);
  if (processor.contains("size") && !processor["size"].contains("longest_edge")) fail("its size needs a longest_edge");
  settings.tile_size = processor.value("/max_image_size/longest_edge"_json_pointer, kUsualTile);
  settings.filter = processor.value("resample", Filter::Lanczos);
  if (processor.value("do_rescale", true)) settings.factor = processor.value("rescale_factor", 1.0 / 255);
  settings.mean = for_each_channel(processor, "image_mean", 0);
  settings.deviation = for_each_channel(processor, "image_std", 1);

  const VisionSizes sizes(config);
  if (sizes.image_size != settings.tile_size)
    fail("its max_image_size is {}, but the vision encoder's image_size is {}", settings.tile_size, sizes.image_size);
  const int64_t patches = settings.tile_size / std::max<int64_t>(sizes.patch_size, 1);
  const int64_t scale = sizes.scale_factor;
  if (scale < 1 || patches % scale != 0) fail("the scale_factor does not divide the {} patches of a row", patches);
  settings.token_count = (patches / scale) * (patches / scale);
  check_settings(settings);
  return settings;
}

}  // namespace

void add_image_processor(const Checkpoint& checkpoint, generate::Language& language) {
  const Path& folder = checkpoint.folder;
  const Json processor = image_processor_in(folder);
  with_json_context(format("{}: the image processor", folder.string()), [&] {
    language.images = settings_of(processor, checkpoint.config, language.tokenizer);
    if (exists(folder / "chat_template.json") && !exists(folder / "chat_template.jinja"))
      language.chat_template = read_json(folder / "chat_template.json").at("chat_template");
  });
  if (language.chat_template.empty())
    fail("{}: has no chat template, which tells where an image goes; start from an Instruct model", folder.string());
}

}  // namespace hexcast::llm
