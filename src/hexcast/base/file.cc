#include "hexcast/base/file.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/os.h"

namespace hexcast {

Bytes map_file(const Path& path) {
  Bytes file = os::map_read_only(path);
  if (file.text().starts_with("version https://git-lfs"))
    fail("{}: is only a Git LFS pointer; run `git lfs pull`", path.string());
  return file;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

std::string read_text(const Path& path) {
  const Bytes file = map_file(path);
  const std::string_view text = without_byte_order_mark(file.text());
  if (text.find('\0') != std::string_view::npos)
    fail("{}: has a NUL byte, so it is not UTF-8 text; if it is UTF-16, as Windows may write, save it as UTF-8",
         path.string());
  return replaced(text, "\r\n", "\n");
}

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  const Path folder = path_.parent_path();
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) fail("cannot create the folder {}: {}", folder.string(), error.message());

  static std::atomic<int> serial = 0;
  temporary_ = folder / format(".hexcast-{}-{}.tmp", os::process_id(), serial++);
  descriptor_ = os::create_file(temporary_);
  if (descriptor_ < 0) fail_with_errno();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) os::close(descriptor_);
  if (std::error_code ignored; !temporary_.empty()) std::filesystem::remove(temporary_, ignored);
}

void OutputFile::write_at(uint64_t offset, std::string_view data) {
  if (!os::write_at(descriptor_, offset, data)) fail_with_errno();
}

void OutputFile::commit() {
  check_interrupt();
  if (!os::close(std::exchange(descriptor_, -1)) || std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_with_errno();
  }
  temporary_.clear();
}

void OutputFile::fail_with_errno() const { fail("cannot write {}: {}", path_.string(), os::last_error()); }

void write_file(const Path& path, std::string_view data) {
  OutputFile file(path);
  file.write_at(0, data);
  file.commit();
}

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Path program_folder() {
  if (const std::optional<Path> library = os::own_library()) return library->parent_path().parent_path() / "bin";
  return os::own_program().parent_path();
}

}  // namespace hexcast
