#include "hexcast/base/progress.h"

#include <utility>

#include "hexcast/base/interrupt.h"

namespace hexcast {

void warn(const std::string& text) {
  if (context().on_warning) context().on_warning(text);
}

Progress::Progress(std::string task, size_t total) : task_(std::move(task)), total_(total) { report(); }

void Progress::step() {
  ++done_;
  report();
}

void Progress::report() const {
  check_interrupt();
  if (context().on_progress) context().on_progress(task_, done_, total_);
}

}  // namespace hexcast
