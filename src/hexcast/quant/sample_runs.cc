#include "hexcast/quant/sample_runs.h"

#include "hexcast/base/interrupt.h"
#include "hexcast/base/parallel.h"

namespace hexcast::quant {

SampleRuns::SampleRuns(engine::Engine engine, Samples samples)
    : engine_(std::move(engine)), samples_(std::move(samples)) {
  constexpr size_t kMostBytesOfCopies = 500'000'000;
  const size_t threads = available_threads();
  if (samples_.count < threads || !engine_.state().empty() || (threads - 1) * engine_.arena_size() > kMostBytesOfCopies)
    return;
  promises_.resize(samples_.count / threads * threads);
  for (size_t thread = 1; thread < threads; ++thread) {
    helpers_.emplace_back([this, own = engine_.with_own_arena()]() mutable {
      while (run_another(own)) continue;
    });
  }
}

bool SampleRuns::run_another(engine::Engine& engine) {
  check_interrupt();
  const size_t index = first_untaken_++;
  if (index >= promises_.size()) return false;
  Context alone = context();
  alone.threads = 1;
  const ContextScope scope(alone);
  try {
    std::unique_lock lock(reading_);
    const Tensors inputs = samples_.read(index);
    lock.unlock();
    promises_[index].set_value(engine.run(inputs));
  } catch (...) {
    promises_[index].set_exception(std::current_exception());
  }
  return true;
}

Tensors SampleRuns::next() {
  const size_t index = position_++;
  if (index >= promises_.size()) return engine_.run(samples_.read(index));
  std::future<Tensors> outputs = promises_[index].get_future();
  while (outputs.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    if (!run_another(engine_)) outputs.wait_for(BackgroundTask::kBriefly);
  }
  // Waiting passes the helpers' warnings on.
  if (position_ == promises_.size()) std::ranges::for_each(helpers_, &BackgroundTask::wait);
  return outputs.get();
}

}  // namespace hexcast::quant
