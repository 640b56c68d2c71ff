#include "hexcast/formats/samples/orientation.h"

namespace hexcast::formats {
namespace {

/// Reads an unsigned integer, or returns 0 if it lies beyond the end of the data.
size_t number_at(std::string_view data, size_t offset, size_t size, bool is_big_endian) {
  size_t value = 0;
  for (size_t i = 0; i < size && offset + size <= data.size(); ++i)
    value = value << 8 | static_cast<uint8_t>(data[offset + (is_big_endian ? i : size - 1 - i)]);
  return value;
}

/// Returns the EXIF orientation. Valid values are 1 to 8.
size_t orientation_in(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntrySize = 12;
  const auto number = [&](size_t offset, size_t size) { return number_at(exif, offset, size, exif.starts_with("MM")); };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

Tensor flipped(const Tensor& pixels, int64_t axis) {
  const AxisView view(pixels.shape(), axis);
  Tensor result(pixels.dtype(), pixels.shape());
  for (int64_t run = 0; run < view.outer * view.size; ++run) {
    const int64_t mirrored = run + view.size - 1 - 2 * (run % view.size);
    std::copy_n(pixels.bytes().data() + run * view.inner, view.inner, result.mutable_data() + mirrored * view.inner);
  }
  return result;
}

}  // namespace

std::string_view exif_of_jpeg(std::string_view file) {
  constexpr std::string_view kExifStart("Exif\0\0", 6);
  constexpr char kExifSegment = '\xE1';
  constexpr char kPixelsSegment = '\xDA';
  for (size_t at = 2; at + 4 <= file.size() && file[at] == '\xFF' && file[at + 1] != kPixelsSegment;) {
    const size_t length = std::max<size_t>(number_at(file, at + 2, 2, true), 2);
    const std::string_view content = file.substr(at + 4, length - 2);
    if (file[at + 1] == kExifSegment && content.starts_with(kExifStart)) return content.substr(kExifStart.size());
    at += 2 + length;
  }
  return {};
}

Tensor upright(const Tensor& pixels, std::string_view exif) {
  const size_t orientation = orientation_in(exif);
  if (orientation < 2 || orientation > 8) return pixels;
  Tensor result = orientation > 4 ? pixels.transposed({1, 0, 2}) : pixels;
  const size_t flips = (orientation - 1) % 4;
  if (flips == 1 || flips == 2) result = flipped(result, 1);
  if (flips == 2 || flips == 3) result = flipped(result, 0);
  return result;
}

}  // namespace hexcast::formats
