#pragma once

#include "hexcast/base/file.h"

namespace hexcast {

/// A new folder in the system's place for those. It is removed, with all that it holds, by the destructor.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace hexcast
