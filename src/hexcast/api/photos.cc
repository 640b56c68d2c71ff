#include "hexcast/api/photos.h"

#include "hexcast/base/error.h"
#include "hexcast/base/resample.h"
#include "hexcast/formats/samples/decode.h"
#include "hexcast/formats/samples/folder.h"

namespace hexcast::api {

std::vector<Path> photos_of(const std::vector<std::string>& paths) {
  std::vector<Path> files;
  for (const Path path : paths) {
    std::error_code ignored;
    if (!exists(path, ignored)) fail("{}: does not exist", path.string());
    if (!is_directory(path, ignored)) {
      files.push_back(path);
      continue;
    }
    const std::vector<Path> found = with_context(path.string(), [&] { return formats::sample_files_in(path); });
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

Tensor read_photo(const Path& file) {
  const Bytes content = map_file(file);
  if (!formats::is_photo(content)) fail("{}: is no JPEG or PNG image", file.string());
  return with_context(file.string(), [&] { return formats::decode_photo(content); });
}

std::string thumbnail_of(const Path& file) {
  constexpr int64_t kLongestSide = 640;
  const Tensor pixels = read_photo(file);
  const int64_t longest = std::max({pixels.shape()[0], pixels.shape()[1], kLongestSide});
  const auto scaled = [&](int64_t side) { return divide_up(side * kLongestSide, longest); };
  return formats::encode_jpeg(resized(pixels, scaled(pixels.shape()[0]), scaled(pixels.shape()[1])));
}

}  // namespace hexcast::api
