#pragma once

#include <list>

#include "hexcast/base/background_task.h"
#include "hexcast/engine/engine.h"
#include "hexcast/quant/samples.h"

namespace hexcast::quant {

/// Runs an engine on samples, and gives their outputs in order. Where it can, it runs one sample on each thread, so
/// that no thread waits for another between the layers.
class SampleRuns {
 public:
  SampleRuns(engine::Engine engine, Samples samples);

  /// Returns the next sample's outputs, or throws what reading or running that sample threw.
  Tensors next();

 private:
  /// Runs the first sample that no thread has taken, on this thread alone. Returns false if none is left.
  bool run_another(engine::Engine& engine);

  engine::Engine engine_;
  Samples samples_;
  size_t position_ = 0;
  /// There is one for each sample that runs on a single thread. All threads share each of the later samples.
  std::vector<std::promise<Tensors>> promises_;
  std::atomic<size_t> first_untaken_ = 0;
  /// A list of samples may have only one reader at a time.
  std::mutex reading_;
  std::list<BackgroundTask> helpers_;
};

}  // namespace hexcast::quant
