#pragma once

#include "hexcast/qnn/direct/backend.h"
#include "hexcast/runtime/platform.h"

namespace hexcast::platforms {

/// Qualcomm's libraries inside this process, for one program. They drive the machine's NPU, or else the emulator.
class LocalNpu {
 public:
  struct Options {
    /// The folder of Qualcomm's libraries. If it is empty, the dynamic loader's path is searched.
    Path libraries = {};
    bool shares_memory = true;
    bool profile = false;
    bool is_verbose = false;
  };

  /// A program that runs only on the CPU needs none of Qualcomm's libraries.
  LocalNpu(const pte::Program& program, const Options& options);

  /// Use it only while the program's bytes exist.
  runtime::Platform platform() const;
  bool is_emulated() const { return backend_ != nullptr && !backend_->has_npu(); }
  /// The performance mode that the file asks for.
  qnn::PerformanceMode own_mode() const { return own_mode_; }
  void set_performance_mode(qnn::PerformanceMode mode);
  void end_vote() noexcept;

 private:
  Options options_;
  qnn::PerformanceMode own_mode_ = qnn::PerformanceMode::NoVote;
  std::shared_ptr<qnn::Backend> backend_;
};

}  // namespace hexcast::platforms
