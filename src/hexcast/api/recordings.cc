#include "hexcast/api/recordings.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/samples/folder.h"

namespace hexcast::api {

std::vector<Path> recordings_of(const std::vector<std::string>& paths) {
  std::vector<Path> files;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) fail("{}: does not exist", path);
    if (std::filesystem::is_directory(path, ignored)) {
      std::ranges::copy(with_context(path, [&] { return formats::audio_files_in(path); }), std::back_inserter(files));
    } else if (path.ends_with(".txt")) {
      for (const std::string& line : split(read_text(path), '\n')) {
        if (!trim(line).empty()) files.push_back(Path(path).parent_path() / trim(line));
      }
    } else {
      files.emplace_back(path);
    }
  }
  if (files.empty()) fail("{} names no recording", spelled("input_list"));
  return files;
}

}  // namespace hexcast::api
