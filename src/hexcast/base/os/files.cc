#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"

namespace hexcast::os {

std::string last_error() { return std::generic_category().message(errno); }

Bytes map_read_only(const Path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open {}: {}", path.string(), last_error());
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* file) { close(*file); });

  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    fail("{} is {}, but a file is needed", path.string(), S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) fail("cannot read {}: {}", path.string(), last_error());
  return {std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), Unmapper{size}), size};
}

void Unmapper::operator()(std::byte* data) const { munmap(data, size); }

void release_pages(const std::byte* data, size_t size) {
  const size_t into_page = reinterpret_cast<uintptr_t>(data) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(data - into_page), size + into_page, MADV_DONTNEED);
}

int create_file(const Path& path) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
}

bool write_at(int file, uint64_t offset, std::string_view data) {
  // Linux caches larger writes in large blocks of memory, which a virtual machine often has to reclaim from its host.
  constexpr size_t kMostBytes = 256 << 10;
  while (!data.empty()) {
    const ssize_t written = pwrite(file, data.data(), std::min(data.size(), kMostBytes), static_cast<off_t>(offset));
    if (written < 0) return false;
    data.remove_prefix(written);
    offset += written;
  }
  return true;
}

bool close(int descriptor) { return ::close(descriptor) == 0; }

std::optional<std::pair<uint64_t, uint64_t>> file_id(const Path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino);
}

bool matches_pattern(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

Path create_unique_folder(const Path& prefix) {
  std::string name = prefix.string() + "XXXXXX";
  return mkdtemp(name.data()) != nullptr ? name : "";
}

void remove_folder_if_empty(const Path& folder) { rmdir(folder.c_str()); }

int open_folder(const Path& folder) { return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); }

void lock(int folder) {
  while (flock(folder, LOCK_EX) != 0 && errno == EINTR) continue;
}

bool try_lock(int folder) { return flock(folder, LOCK_EX | LOCK_NB) == 0; }

void unlock(int folder) { flock(folder, LOCK_UN); }

void* open_library(const Path& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL); }

std::string library_error() { return dlerror(); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

bool can_open_library(const Path& file) {
  void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

std::optional<Path> own_library() {
  Dl_info info = {};
  dladdr(reinterpret_cast<const void*>(&own_library), &info);
  const Path file = info.dli_fname != nullptr ? info.dli_fname : "";
  return file.filename().string().find(".so") != std::string::npos ? std::optional(canonical(file)) : std::nullopt;
}

Path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace hexcast::os
