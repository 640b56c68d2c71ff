#include "hexcast/api/recordings.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/samples/folder.h"

namespace hexcast::api {

std::vector<Path> recordings_of(const std::vector<std::string>& paths) {
  if (paths.empty()) throw UsageError(format("{} names no recording", spelled("input_list")));
  std::vector<Path> files;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) fail("{}: does not exist", path);
    if (std::filesystem::is_directory(path, ignored)) {
      std::ranges::copy(with_context(path, [&] { return formats::audio_files_in(path); }), std::back_inserter(files));
    } else {
      files.emplace_back(path);
    }
  }
  return files;
}

}  // namespace hexcast::api
