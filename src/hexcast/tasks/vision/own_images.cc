#include "hexcast/tasks/vision/own_images.h"

#include <array>
#include <cmath>
#include <random>

#include "hexcast/base/resample.h"

namespace hexcast::tasks {
namespace {

using Colour = std::array<double, 3>;

constexpr int64_t kCanvasSize = 640;

class Canvas {
 public:
  explicit Canvas(size_t seed) : random_(seed) {}

  const Tensor& pixels() const { return pixels_; }

  /// The "dead leaves" model: discs whose sizes follow a power law cover each other, as objects do in photos.
  void draw_scene(double smallest_radius) {
    const Colour tint = {between(-40, 40), between(-40, 40), between(-40, 40)};
    const double brightness = between(60, 190);
    const double saturation = between(10, 70);
    const auto count = static_cast<int>(4 * kCanvasSize / smallest_radius);
    for (int i = 0; i < count; ++i) {
      const double radius = i == 0 ? 2 * kCanvasSize : smallest_radius * std::pow(static_cast<double>(count) / i, 0.6);
      const double grey = brightness + between(-90, 90);
      Colour colour = tint;
      for (double& channel : colour) channel += grey + between(-saturation, saturation);
      draw_disc(radius, colour);
    }
  }

  /// Lines of marks that are like letters, on plain paper.
  void draw_page(double paper) {
    fill(0, 0, kCanvasSize, kCanvasSize, paper);
    for (int64_t top = 30, height = 0; top + 40 < kCanvasSize; top += height * 3 / 2) {
      height = std::lround(between(10, 32));
      const int64_t end = std::lround(between(0.5, 0.9) * kCanvasSize);
      for (int64_t left = 30; left < end; left += height * 2 / 3) {
        if (between(0, 1) > 0.15) draw_letter(top, left, height, 255 - paper);
      }
    }
  }

 private:
  /// The standard distributions differ between C++ libraries.
  double between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(random_()), -32);
  }

  void set(int64_t row, int64_t column, const Colour& colour, double shade) {
    uint8_t* pixel = &pixels_.mutable_values<uint8_t>()[(row * kCanvasSize + column) * 3];
    for (const double channel : colour) *pixel++ = static_cast<uint8_t>(std::clamp(channel + shade, 0.0, 255.0));
  }

  void fill(int64_t top, int64_t left, int64_t height, int64_t width, double grey) {
    for (int64_t row = top; row < top + height; ++row) {
      for (int64_t column = left; column < left + width; ++column) set(row, column, {}, grey);
    }
  }

  /// A disc is shaded from one side, and may be grainy.
  void draw_disc(double radius, const Colour& colour) {
    const std::array centre = {between(0, kCanvasSize), between(0, kCanvasSize)};
    const std::array light = {between(-40, 40) / radius, between(-40, 40) / radius};
    const double grain = std::max(between(-20, 20), 0.0);
    const auto within = [](double place) { return std::clamp<int64_t>(std::lround(place), 0, kCanvasSize); };
    for (int64_t row = within(centre[0] - radius); row < within(centre[0] + radius); ++row) {
      const double down = static_cast<double>(row) - centre[0];
      const double reach = std::sqrt(std::max(radius * radius - down * down, 0.0));
      for (int64_t column = within(centre[1] - reach); column < within(centre[1] + reach); ++column) {
        const double across = static_cast<double>(column) - centre[1];
        set(row, column, colour, light[0] * down + light[1] * across + between(-grain, grain));
      }
    }
  }

  void draw_letter(int64_t top, int64_t left, int64_t height, double ink) {
    const int64_t stroke = std::max<int64_t>(height / 8, 1);
    for (const int64_t step : {0, 1, 2}) {
      if (between(0, 1) < 0.5) fill(top + step * (height - stroke) / 2, left, stroke, height / 2, ink);
      if (between(0, 1) < 0.5) fill(top, left + step * (height / 2 - stroke) / 2, height, stroke, ink);
    }
  }

  std::mt19937 random_;
  Tensor pixels_ = Tensor(DType::U8, {kCanvasSize, kCanvasSize, 3});
};

}  // namespace

Tensor own_image(size_t number, int64_t size) {
  constexpr std::array kSmallestRadii = {3.0, 30.0, 8.0, 80.0, 15.0};
  Canvas canvas(number);
  if (number % 6 == 2) {
    canvas.draw_page(number % 12 == 2 ? 250 : 20);
  } else {
    canvas.draw_scene(kSmallestRadii[number % kSmallestRadii.size()]);
  }
  // A small photo is blurred once it is enlarged.
  const int64_t resolution = number % 3 == 1 ? kCanvasSize / 3 : kCanvasSize;
  return resized(resized(canvas.pixels(), resolution, resolution), size, size);
}

}  // namespace hexcast::tasks
