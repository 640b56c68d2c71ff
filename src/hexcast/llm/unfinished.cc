#include "hexcast/llm/unfinished.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "hexcast/base/error.h"

namespace hexcast::llm {
namespace {

constexpr const char* kUnfinishedName = ".unfinished";

}  // namespace

UnfinishedBuild::UnfinishedBuild(const Path& output_folder, Digest key) {
  // Another build of hexcast may quantize differently, even under the same version.
  key.add_stamp(shared_library().value_or("/proc/self/exe"));
  const Path folder = output_folder / kUnfinishedName;
  stages_ = folder / key.text();
  // A build that finishes just now may remove the folder before this one has its lock.
  for (struct stat status = {}; status.st_nlink == 0; fstat(descriptor_, &status)) {
    if (descriptor_ >= 0) close(descriptor_);
    std::error_code error;
    create_directories(folder, error);
    if (error) fail("cannot create the folder {}: {}", folder.string(), error.message());
    descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ < 0 && errno != ENOENT)
      fail("cannot open {}: {}", folder.string(), std::generic_category().message(errno));
    flock(descriptor_, LOCK_SH);
  }
}

UnfinishedBuild::~UnfinishedBuild() { close(descriptor_); }

void UnfinishedBuild::finish() const {
  std::error_code ignored;
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) remove_all(stages_.parent_path(), ignored);
}

bool UnfinishedBuild::lies_in(const Path& output_folder) {
  std::error_code ignored;
  return exists(output_folder / kUnfinishedName, ignored);
}

}  // namespace hexcast::llm
