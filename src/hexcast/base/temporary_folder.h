#pragma once

#include "hexcast/base/file.h"

namespace hexcast {

/// A new folder in the system's temporary directory. The destructor removes the folder and its contents.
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
