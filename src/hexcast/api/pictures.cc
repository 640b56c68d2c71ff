#include "hexcast/api/pictures.h"

#include <cmath>

#include "hexcast/formats/samples/photos.h"

namespace hexcast::api {

std::vector<pte::PictureInput> picture_inputs(const aten::Model& model, const CompileOptions& options) {
  const CompileSettings& settings = options.settings;
  if (!settings.input_uint8 && !settings.input_channels_last) return {};
  const Preprocessing& given = options.preprocessing;
  if (settings.input_uint8 && given.preset.empty() && given.mean.empty() && given.deviation.empty()) {
    throw UsageError(
        "--input_uint8 needs the model's normalization: --preprocess imagenet, or --mean and --std (0 and 1 for values "
        "from 0 to 1)");
  }
  std::vector<pte::PictureInput> pictures;
  for (size_t position = 0; position < model.graph.user_input_count(); ++position) {
    const ir::Type& type = model.graph.type(model.graph.inputs[position]);
    const Shape& shape = type.shape;
    const bool is_changed = std::ranges::count(model.signature.changed_inputs, position) > 0;
    if (!is_float(type.dtype) || shape.size() != 4 || (shape[1] != 1 && shape[1] != 3) || is_changed) continue;
    pictures.push_back({position, settings.input_channels_last});
    if (!settings.input_uint8) continue;
    const Preprocessing steps = formats::resolve(given, {shape[1], shape[2], shape[3], false});
    pictures.back().mean = steps.mean;
    pictures.back().deviation = steps.deviation;
  }
  if (pictures.empty())
    fail("has no float input of [batch, 1 or 3, height, width], which --input_uint8 and --input_channels_last need");
  return pictures;
}

Tensor as_picture(Tensor sample, const pte::PictureInput& picture, const Shape& shape) {
  if (sample.rank() != 4 || !is_float(sample.dtype())) return sample;
  const bool needs_pixels = !picture.mean.empty();
  if (needs_pixels) {
    sample = sample.to(DType::F32).clone();
    const AxisView view(sample.shape(), 1);
    const std::span<float> values = sample.mutable_values<float>();
    bool fits = true;
    for (int64_t i = 0; i < sample.size(); ++i) {
      const int64_t channel = i / view.inner % view.size;
      const float pixel = std::rint((values[i] * picture.deviation.at(channel) + picture.mean.at(channel)) * 255);
      values[i] = pixel > 0 ? std::min(pixel, 255.0F) : 0;
      fits = fits && values[i] == pixel;
    }
    if (!fits) warn("a sample has values that no pixel gives, by the mean and deviation in the .pte; they are clipped");
    sample = sample.to(DType::U8);
  }
  return picture.channels_last && (needs_pixels || sample.shape() != shape)
             ? sample.transposed(ir::channels_last_order(4))
             : sample;
}

}  // namespace hexcast::api
