#include "hexcast/formats/samples/decode.h"

#include <png.h>
#include <turbojpeg.h>

#include <cstring>
#include <memory>

#include "hexcast/base/error.h"
#include "hexcast/formats/samples/orientation.h"

namespace hexcast::formats {
namespace {

constexpr std::string_view kJpegStart = "\xFF\xD8\xFF";
constexpr std::string_view kPngStart = "\x89PNG";

Tensor allocate_pixels(int64_t height, int64_t width) {
  constexpr int64_t kMostPixels = 500'000'000;
  if (height <= 0 || width <= 0 || height * width > kMostPixels) fail("claims to have {} x {} pixels", width, height);
  return {DType::U8, {height, width, 3}};
}

Tensor decode_jpeg(const Bytes& file) {
  const std::unique_ptr<void, void (*)(tjhandle)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto check = [&](int status) {
    if (status != 0) fail("cannot be read as a JPEG: {}", tj3GetErrorStr(decoder.get()));
  };
  const auto* data = reinterpret_cast<const uint8_t*>(file.data());
  check(tj3DecompressHeader(decoder.get(), data, file.size()));
  Tensor pixels = allocate_pixels(tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), tj3Get(decoder.get(), TJPARAM_JPEGWIDTH));
  const int colours = tj3Get(decoder.get(), TJPARAM_COLORSPACE);
  const std::span<uint8_t> rgb = pixels.mutable_values<uint8_t>();
  if (colours != TJCS_CMYK && colours != TJCS_YCCK) {
    check(tj3Decompress8(decoder.get(), data, file.size(), rgb.data(), 0, TJPF_RGB));
    return pixels;
  }
  // ImageNet has a few CMYK images. Their values are stored inverted.
  std::vector<uint8_t> inks(rgb.size() / 3 * 4);
  check(tj3Decompress8(decoder.get(), data, file.size(), inks.data(), 0, TJPF_CMYK));
  for (size_t i = 0; i < rgb.size(); ++i) rgb[i] = (inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255;
  return pixels;
}

/// libpng's callbacks must not return from an error. libpng has unwind tables, so the callbacks can throw.
class PngReader {
 public:
  explicit PngReader(const Bytes& file) : rest_(file.text()) { png_set_read_fn(png_, this, read); }
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Tensor decode() {
    png_read_info(png_, info_);
    Tensor pixels = allocate_pixels(png_get_image_height(png_, info_), png_get_image_width(png_, info_));
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    std::vector<uint8_t*> rows;
    for (int64_t row = 0; row < pixels.shape()[0]; ++row)
      rows.push_back(&pixels.mutable_values<uint8_t>()[row * pixels.shape()[1] * 3]);
    png_read_image(png_, rows.data());
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    return upright(pixels, {reinterpret_cast<const char*>(exif), size});
  }

 private:
  static void refuse(png_structp, png_const_charp reason) { fail("is a damaged PNG: {}", reason); }
  static void ignore(png_structp, png_const_charp) {}

  static void read(png_structp png, png_bytep target, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) refuse(png, "it ends early");
    std::memcpy(target, rest.data(), count);
    rest.remove_prefix(count);
  }

  std::string_view rest_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, refuse, ignore);
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

bool is_photo(const Bytes& file) { return file.text().starts_with(kJpegStart) || file.text().starts_with(kPngStart); }

Tensor decode_photo(const Bytes& file) {
  if (file.text().starts_with(kPngStart)) return PngReader(file).decode();
  return upright(decode_jpeg(file), exif_of_jpeg(file.text()));
}

std::string encode_jpeg(const Tensor& pixels) {
  const std::unique_ptr<void, void (*)(tjhandle)> encoder(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  constexpr int kQuality = 80;
  tj3Set(encoder.get(), TJPARAM_QUALITY, kQuality);
  tj3Set(encoder.get(), TJPARAM_SUBSAMP, TJSAMP_420);
  uint8_t* data = nullptr;
  size_t size = 0;
  const int status = tj3Compress8(encoder.get(), pixels.values<uint8_t>().data(), static_cast<int>(pixels.shape()[1]),
                                  0, static_cast<int>(pixels.shape()[0]), TJPF_RGB, &data, &size);
  const std::unique_ptr<void, void (*)(void*)> owned(data, tj3Free);
  if (status != 0) fail("an image cannot be written as a JPEG: {}", tj3GetErrorStr(encoder.get()));
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace hexcast::formats
