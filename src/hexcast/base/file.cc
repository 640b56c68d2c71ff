#include "hexcast/base/file.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast {
namespace {

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace

Bytes map_file(const Path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open {}: {}", path.string(), errno_text());
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* file) { close(*file); });

  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    fail("{} is {}, but a file is needed", path.string(), S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) fail("cannot read {}: {}", path.string(), errno_text());
  const auto unmap = [size](std::byte* data) { munmap(data, size); };
  Bytes file(std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), unmap), size);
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
  temporary_ = folder / format(".hexcast-{}-{}.tmp", getpid(), serial++);
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) fail_with_errno();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write_at(uint64_t offset, std::string_view data) {
  // Linux caches larger writes in large blocks of memory, which a virtual machine often has to reclaim from its host.
  constexpr size_t kMostBytes = 256 << 10;
  while (!data.empty()) {
    const ssize_t written =
        pwrite(descriptor_, data.data(), std::min(data.size(), kMostBytes), static_cast<off_t>(offset));
    if (written < 0) fail_with_errno();
    data.remove_prefix(written);
    offset += written;
  }
}

void OutputFile::commit() {
  check_interrupt();
  if (close(std::exchange(descriptor_, -1)) != 0 || std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_with_errno();
  }
  temporary_.clear();
}

void OutputFile::fail_with_errno() const { fail("cannot write {}: {}", path_.string(), errno_text()); }

void write_file(const Path& path, std::string_view data) {
  OutputFile file(path);
  file.write_at(0, data);
  file.commit();
}

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<Path> shared_library() {
  Dl_info info = {};
  dladdr(reinterpret_cast<const void*>(&shared_library), &info);
  const Path file = info.dli_fname != nullptr ? info.dli_fname : "";
  return file.filename().string().find(".so") != std::string::npos ? std::optional(canonical(file)) : std::nullopt;
}

Path program_folder() {
  if (const std::optional<Path> library = shared_library()) return library->parent_path().parent_path() / "bin";
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

}  // namespace hexcast
