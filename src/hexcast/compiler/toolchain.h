#pragma once

#include <mutex>

#include "hexcast/base/cache.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::compiler {

/// One context binary that is to be made.
struct CompileJob {
  /// This runs on the job's own thread, and only when the job starts.
  std::function<std::vector<qnn::Graph>()> lower;
  /// Weights that the graphs share count once.
  uint64_t weight_bytes = 0;
  bool share_weights = false;
  /// Whether a failure leaves only this job without a result.
  bool may_fail = false;
};

/// Qualcomm's validator and compiler, behind the cache. They start only for what is not there.
class Toolchain {
 public:
  Toolchain(qnn::Settings settings, qnn::Chip chip, Cache cache);

  /// For each operation, why the validator refuses it; empty if it does not.
  std::vector<std::string> validate(qnn::Graph graph);

  /// Side by side, as far as cores and memory allow.
  std::vector<std::optional<qnn::Compiled>> compile(const std::vector<CompileJob>& jobs);

 private:
  qnn::Compiled run_job(const CompileJob& job);
  std::unique_ptr<qnn::Worker> take_worker();

  qnn::Settings settings_;
  qnn::Chip chip_;
  Cache cache_;
  /// Of the libraries, the worker and the chip.
  Digest identity_;
  std::mutex mutex_;
  /// One that has compiled nothing yet.
  std::unique_ptr<qnn::Worker> idle_;
};

}  // namespace hexcast::compiler
