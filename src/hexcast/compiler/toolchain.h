#pragma once

#include <mutex>

#include "hexcast/base/cache.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::compiler {

/// One context binary that is to be made.
struct CompileJob {
  /// This runs on the job's own thread, and only when the job starts.
  std::function<std::vector<qnn::Graph>()> lower;
  /// The size of the weights. Those that the graphs share count once.
  uint64_t weight_bytes = 0;
  bool share_weights = false;
  /// Whether a failure leaves only this job without a result.
  bool may_fail = false;
  /// Another chip than the toolchain's. Such a job gives only its costs, and no binary.
  std::optional<qnn::Chip> estimated_chip = std::nullopt;
};

/// Qualcomm's validator and compiler, behind the cache. They start only on a cache miss.
class Toolchain {
 public:
  Toolchain(qnn::Settings settings, qnn::Chip chip, Cache cache);

  const qnn::Chip& chip() const { return chip_; }

  /// Returns, for each operation, why the validator refuses it, or an empty string if it accepts it.
  std::vector<std::string> validate(qnn::Graph graph);

  /// Compiles the jobs in parallel, as far as cores and memory allow.
  std::vector<std::optional<qnn::Compiled>> compile(const std::vector<CompileJob>& jobs);

 private:
  qnn::Compiled run_job(const CompileJob& job);
  std::unique_ptr<qnn::Worker> take_worker();

  qnn::Settings settings_;
  qnn::Chip chip_;
  Cache cache_;
  /// A digest of the QNN libraries, the worker program and the chip.
  Digest identity_;
  std::mutex mutex_;
  /// A spare worker, which has compiled nothing yet.
  std::unique_ptr<qnn::Worker> spare_worker_;
};

}  // namespace hexcast::compiler
