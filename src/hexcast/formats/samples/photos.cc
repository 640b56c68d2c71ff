#include "hexcast/formats/samples/photos.h"

#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/resample.h"

namespace hexcast::formats {
namespace {

/// Where a side of `want` pixels begins within one of `have`, if their centres meet.
int64_t centring_offset(int64_t have, int64_t want) {
  return have < want ? (have - want) / 2 : std::llrint(static_cast<double>(have - want) / 2);
}

/// Crops the image around its centre, and pads with `fill` where the image is too small.
Tensor centred(const Tensor& pixels, int64_t height, int64_t width, uint8_t fill) {
  const Shape& size = pixels.shape();
  const int64_t top = centring_offset(size[0], height);
  const int64_t left = centring_offset(size[1], width);
  Tensor result = Tensor::full(DType::U8, {height, width, 3}, fill);
  const int64_t first = std::max<int64_t>(-left, 0);
  for (int64_t row = std::max<int64_t>(-top, 0); row < std::min(height, size[0] - top); ++row) {
    std::copy_n(&pixels.values<uint8_t>()[((row + top) * size[1] + first + left) * 3], std::min(width, size[1]) * 3,
                &result.mutable_values<uint8_t>()[(row * width + first) * 3]);
  }
  return result;
}

/// Returns a photo's height and width after its resize.
std::pair<int64_t, int64_t> size_after_resize(int64_t height, int64_t width, const Preprocessing& steps,
                                              const ImageLayout& layout) {
  if (steps.letterbox) {
    const double scale = std::min(static_cast<double>(layout.height) / static_cast<double>(height),
                                  static_cast<double>(layout.width) / static_cast<double>(width));
    const auto scaled = [&](int64_t size) {
      return std::max<int64_t>(std::llrint(static_cast<double>(size) * scale), 1);
    };
    return {scaled(height), scaled(width)};
  }
  if (steps.resize.empty()) return {height, width};
  if (steps.resize.size() == 2) return {steps.resize[0], steps.resize[1]};
  const int64_t shorter = std::min(height, width);
  return {steps.resize[0] * height / shorter, steps.resize[0] * width / shorter};
}

Tensor fit_to_size(Tensor pixels, const Preprocessing& steps, const ImageLayout& layout) {
  const auto [height, width] = size_after_resize(pixels.shape()[0], pixels.shape()[1], steps, layout);
  pixels = resized(pixels, height, width);
  // YOLO pads with this grey.
  constexpr uint8_t kGrey = 114;
  if (steps.letterbox) return centred(pixels, layout.height, layout.width, kGrey);
  return steps.crop.empty() ? pixels : centred(pixels, steps.crop.front(), steps.crop.back(), 0);
}

/// ITU-R 601's luma, in 16-bit fixed point.
Tensor as_grey(const Tensor& pixels) {
  Tensor grey(DType::U8, with_item(pixels.shape(), 2, 1));
  const uint8_t* rgb = pixels.values<uint8_t>().data();
  for (uint8_t& value : grey.mutable_values<uint8_t>()) {
    value = static_cast<uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
    rgb += 3;
  }
  return grey;
}

/// Where a model leaves the height and the width open, they follow from the crop or the resize.
Shape with_image_size(Shape shape, const Preprocessing& steps) {
  const auto height = std::ranges::find(shape, -1);
  if (height == shape.end()) return shape;
  const Ints& size = steps.crop.empty() && steps.resize.size() == 2 ? steps.resize : steps.crop;
  if (size.empty() || std::ranges::count(shape, -1) != 2) {
    fail("the model leaves the size of its image open; fix its input with {}, or give {} a height and a width",
         spelled("shape"), spelled("crop"));
  }
  *height = size.front();
  *std::ranges::find(shape, -1) = size.back();
  return shape;
}

}  // namespace

ImageLayout image_layout_of(const Shape& shape) {
  const auto is_colour = [](int64_t size) { return size == 1 || size == 3; };
  if (shape.size() == 3 || (shape.size() == 4 && shape[0] == 1)) {
    const Shape size = sub_list(shape, std::ssize(shape) - 3, std::ssize(shape));
    if (is_colour(size[0])) return {size[0], size[1], size[2], false};
    if (is_colour(size[2])) return {size[2], size[0], size[1], true};
  }
  fail("a photo needs an input for one image of 1 or 3 channels, but the model's has shape {}", to_string(shape));
}

Preprocessing resolve(Preprocessing steps, const ImageLayout& layout) {
  if (!steps.preset.empty() && steps.preset != "imagenet")
    throw UsageError(format("unknown preset {}; the only one is imagenet", steps.preset));
  if (steps.letterbox && !(steps.resize.empty() && steps.crop.empty()))
    throw UsageError(
        format("{} cannot be combined with {} or {}", spelled("letterbox"), spelled("resize"), spelled("crop")));
  if (!steps.preset.empty()) {
    if (steps.resize.empty() && !steps.letterbox) steps.resize = {std::max(layout.height, layout.width) * 8 / 7};
    if (steps.crop.empty() && !steps.letterbox) steps.crop = {layout.height, layout.width};
    if (steps.mean.empty()) steps.mean = {0.485F, 0.456F, 0.406F};
    if (steps.deviation.empty()) steps.deviation = {0.229F, 0.224F, 0.225F};
  }
  for (const Ints* sizes : {&steps.resize, &steps.crop}) {
    constexpr int64_t kLargestSide = 20000;
    if (sizes->size() > 2 ||
        std::ranges::any_of(*sizes, [](int64_t size) { return size < 1 || size > kLargestSide; })) {
      throw UsageError(format("{} and {} need one size, or a height and a width, as in 224x320", spelled("resize"),
                              spelled("crop")));
    }
  }
  if (steps.mean.size() <= 1) steps.mean.resize(layout.channels, steps.mean.empty() ? 0 : +steps.mean[0]);
  if (steps.deviation.size() <= 1)
    steps.deviation.resize(layout.channels, steps.deviation.empty() ? 1 : +steps.deviation[0]);
  if (std::ssize(steps.mean) != layout.channels || std::ssize(steps.deviation) != layout.channels ||
      !std::ranges::all_of(steps.deviation, [](float value) { return value > 0; })) {
    throw UsageError(format("{0} and {1} need one number, or one for each of the model's {2}; {1} must be positive",
                            spelled("mean"), spelled("std"), count_of(layout.channels, "channel")));
  }
  if (std::ranges::max(steps.mean) > 1.5F)
    throw UsageError(format("{} and {} apply to values from 0 to 1; divide those for 0 to 255 by 255", spelled("mean"),
                            spelled("std")));
  return steps;
}

Box place_of_photo(int64_t height, int64_t width, const Preprocessing& steps, const ImageLayout& layout) {
  const auto [new_height, new_width] = size_after_resize(height, width, resolve(steps, layout), layout);
  return {static_cast<double>(-centring_offset(new_width, layout.width)),
          static_cast<double>(-centring_offset(new_height, layout.height)), static_cast<double>(new_width),
          static_cast<double>(new_height)};
}

Tensor prepare_photo(const Tensor& pixels, const Preprocessing& given, DType dtype, const Shape& wanted) {
  const Shape shape = with_image_size(wanted, given);
  if (!is_float(dtype) && dtype != DType::U8)
    fail("a photo needs a float or uint8 input, but the model's is {}", name_of(dtype));
  const ImageLayout layout = image_layout_of(shape);
  const Preprocessing steps = resolve(given, layout);
  Tensor image = fit_to_size(pixels, steps, layout);
  if (image.shape() != Shape{layout.height, layout.width, 3}) {
    fail("is {} high and {} wide, but the model takes {} by {}; use {}, {}, or {} and {}", image.shape()[0],
         image.shape()[1], layout.height, layout.width, spelled("preprocess", "imagenet"), spelled("letterbox"),
         spelled("resize"), spelled("crop"));
  }
  if (layout.channels == 1) image = as_grey(image);
  if (is_float(dtype)) {
    if (given.preset.empty() && given.mean.empty() && given.deviation.empty())
      warn(format("photos become values from 0 to 1; if the model needs others, give {} and {}", spelled("mean"),
                  spelled("std")));
    image = image.to(DType::F32);
    const std::span<float> values = image.mutable_values<float>();
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = (values[i] / 255 - steps.mean[i % layout.channels]) / steps.deviation[i % layout.channels];
  }
  return (layout.channels_last ? image : image.transposed({2, 0, 1})).reshaped(shape).to(dtype);
}

}  // namespace hexcast::formats
