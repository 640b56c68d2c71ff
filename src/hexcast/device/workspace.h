#pragma once

#include <map>

#include "hexcast/device/adb.h"

namespace hexcast::device {

/// Local files, by the name that each gets on the device.
using Files = std::map<std::string, Path>;

/// One run's folder on the device. It is new, so that nothing in it can stem from another run.
class Workspace {
 public:
  explicit Workspace(const Adb& adb);
  /// Removes the folder, if the device still answers.
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  const std::string& folder() const { return folder_; }

  /// Returns the device's folder that holds these files. The folder is named by a hash of their content and outlives
  /// the run, so that the files are pushed only once. The three most recently used folders of each kind are kept.
  std::string provide(const std::string& kind, const Files& files) const;

 private:
  bool is_whole(const std::string& upload, const Files& files) const;
  void push(const Files& files, const std::string& destination) const;

  const Adb& adb_;
  std::string root_;
  std::string folder_;
};

}  // namespace hexcast::device
