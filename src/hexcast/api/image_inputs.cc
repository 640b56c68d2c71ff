#include "hexcast/api/image_inputs.h"

#include "hexcast/formats/samples/photos.h"

namespace hexcast::api {

std::vector<ImageInput> image_inputs(const aten::Model& model, const CompileOptions& options) {
  const CompileSettings& settings = options.settings;
  if (!settings.input_uint8 && !settings.input_channels_last) return {};
  const Preprocessing& given = options.preprocessing;
  if (settings.input_uint8 && given.preset.empty() && given.mean.empty() && given.deviation.empty()) {
    throw UsageError(format("{} needs the model's normalization: {}, or {} and {} (0 and 1 for values from 0 to 1)",
                            spelled("input_uint8"), spelled("preprocess", "imagenet"), spelled("mean"),
                            spelled("std")));
  }
  std::vector<ImageInput> images;
  for (size_t position = 0; position < model.graph.user_input_count(); ++position) {
    const ir::Type& type = model.graph.type(model.graph.inputs[position]);
    const Shape& shape = type.shape;
    const bool is_changed = std::ranges::count(model.signature.changed_inputs, position) > 0;
    if (!is_float(type.dtype) || shape.size() != 4 || (shape[1] != 1 && shape[1] != 3) || is_changed) continue;
    images.push_back({position, settings.input_channels_last});
    if (!settings.input_uint8) continue;
    const Preprocessing steps = formats::resolve(given, {shape[1], shape[2], shape[3], false});
    images.back().mean = steps.mean;
    images.back().deviation = steps.deviation;
  }
  if (images.empty())
    fail("has no float input of [batch, 1 or 3, height, width], which {} and {} need", spelled("input_uint8"),
         spelled("input_channels_last"));
  return images;
}

}  // namespace hexcast::api
