#include "hexcast/formats/samples/photos.h"

#include <cmath>
#include <numeric>

#include "hexcast/base/error.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"

namespace hexcast::formats {
namespace {

// torchvision resizes images with Pillow, whose fixed-point weights have this many fractional bits.
constexpr int kFractionBits = 22;

struct Window {
  int64_t first;
  std::vector<int32_t> weights;
};

/// Computes the taps of a bilinear (triangle) filter, which widens when downscaling, for antialiasing.
std::vector<Window> windows_for(int64_t from, int64_t to) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(scale, 1.0);
  std::vector<Window> windows;
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    const auto edge = [&](double offset) {
      return std::clamp<int64_t>(static_cast<int64_t>(std::floor(centre + offset + 0.5)), 0, from);
    };
    std::vector<double> shares;
    for (int64_t at = edge(-reach); at < edge(reach); ++at)
      shares.push_back(std::max(1 - std::abs(static_cast<double>(at) + 0.5 - centre) / reach, 0.0));
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    Window& window = windows.emplace_back(Window{edge(-reach), {}});
    for (const double share : shares)
      window.weights.push_back(static_cast<int32_t>(std::lround(std::ldexp(share / total, kFractionBits))));
  }
  return windows;
}

Tensor resize_along(const Tensor& pixels, int64_t axis, int64_t size) {
  const AxisView view(pixels.shape(), axis);
  if (view.size == size) return pixels;
  const std::vector<Window> windows = windows_for(view.size, size);
  Tensor result(DType::U8, with_item(pixels.shape(), axis, size));
  const std::span<const uint8_t> from = pixels.values<uint8_t>();
  const std::span<uint8_t> to = result.mutable_values<uint8_t>();
  parallel_for(view.outer * size, grain_for(8 * view.inner), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const Window& window = windows[line % size];
      const uint8_t* source = &from[(line / size * view.size + window.first) * view.inner];
      for (int64_t i = 0; i < view.inner; ++i) {
        int32_t sum = 1 << (kFractionBits - 1);
        for (int64_t tap = 0; tap < std::ssize(window.weights); ++tap)
          sum += window.weights[tap] * source[tap * view.inner + i];
        to[line * view.inner + i] = static_cast<uint8_t>(std::min(sum >> kFractionBits, 255));
      }
    }
  });
  return result;
}

Tensor resized(const Tensor& pixels, int64_t height, int64_t width) {
  return resize_along(resize_along(pixels, 1, width), 0, height);
}

/// Crops the image around its centre, and pads with `fill` where the image is too small.
Tensor centred(const Tensor& pixels, int64_t height, int64_t width, uint8_t fill) {
  const auto offset = [](int64_t have, int64_t want) {
    return have < want ? (have - want) / 2 : std::llrint(static_cast<double>(have - want) / 2);
  };
  const Shape& size = pixels.shape();
  const int64_t top = offset(size[0], height);
  const int64_t left = offset(size[1], width);
  Tensor result = Tensor::full(DType::U8, {height, width, 3}, fill);
  const int64_t first = std::max<int64_t>(-left, 0);
  for (int64_t row = std::max<int64_t>(-top, 0); row < std::min(height, size[0] - top); ++row) {
    std::copy_n(&pixels.values<uint8_t>()[((row + top) * size[1] + first + left) * 3], std::min(width, size[1]) * 3,
                &result.mutable_values<uint8_t>()[(row * width + first) * 3]);
  }
  return result;
}

Tensor fit_to_size(Tensor pixels, const Preprocessing& steps, const ImageLayout& layout) {
  const int64_t height = pixels.shape()[0];
  const int64_t width = pixels.shape()[1];
  if (steps.letterbox) {
    // YOLO pads with this grey.
    constexpr uint8_t kGrey = 114;
    const double scale = std::min(static_cast<double>(layout.height) / static_cast<double>(height),
                                  static_cast<double>(layout.width) / static_cast<double>(width));
    const auto scaled = [&](int64_t size) {
      return std::max<int64_t>(std::llrint(static_cast<double>(size) * scale), 1);
    };
    return centred(resized(pixels, scaled(height), scaled(width)), layout.height, layout.width, kGrey);
  }
  if (steps.resize.size() == 2) pixels = resized(pixels, steps.resize[0], steps.resize[1]);
  if (const int64_t shorter = std::min(height, width); steps.resize.size() == 1)
    pixels = resized(pixels, steps.resize[0] * height / shorter, steps.resize[0] * width / shorter);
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

Tensor prepare_photo(const Tensor& pixels, const Preprocessing& given, DType dtype, const Shape& shape) {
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
