#pragma once

#include "hexcast/base/digest.h"

namespace hexcast::llm {

/// Where the builds into one folder keep their stages, so that an interrupted one can go on.
class UnfinishedBuild {
 public:
  /// `key` stands for all the inputs and settings that decide the stages.
  UnfinishedBuild(const Path& output_folder, Digest key);
  /// Keeps the stages, unless `finish` was called.
  ~UnfinishedBuild();
  UnfinishedBuild(const UnfinishedBuild&) = delete;
  UnfinishedBuild& operator=(const UnfinishedBuild&) = delete;

  /// It exists once a stage is written.
  const Path& stages() const { return stages_; }
  /// Removes the stages of all builds. If another build is still running, that one does it.
  void finish() const;

  static bool lies_in(const Path& output_folder);

 private:
  Path stages_;
  /// Of the folder above the stages. Each running build holds a shared lock on it.
  int descriptor_ = -1;
};

}  // namespace hexcast::llm
