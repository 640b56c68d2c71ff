#pragma once

#include "hexcast/base/digest.h"

namespace hexcast::llm {

/// Keeps the quantized stages of the builds into one folder, so that an interrupted build can resume.
class UnfinishedBuild {
 public:
  /// `key` stands for all the inputs and settings that decide the stages.
  UnfinishedBuild(const Path& output_folder, Digest key);
  /// Keeps the stages, unless `finish` was called.
  ~UnfinishedBuild();
  UnfinishedBuild(const UnfinishedBuild&) = delete;
  UnfinishedBuild& operator=(const UnfinishedBuild&) = delete;

  /// Returns the folder of this build's stages, which exists once a stage is written.
  const Path& stages() const { return stages_; }
  /// Removes the stages of all builds. If another build is still running, that build removes them when it finishes.
  void finish() const;

  static bool lies_in(const Path& output_folder);

 private:
  Path stages_;
  /// A descriptor of the folder above the stages. Each running build holds a shared lock on that folder.
  int descriptor_ = -1;
};

}  // namespace hexcast::llm
