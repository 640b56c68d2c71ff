#include "hexcast/base/progress.h"

#include <utility>

#include "hexcast/base/interrupt.h"

namespace hexcast {
namespace {

thread_local Listener* current_listener = nullptr;
thread_local int unreported_depth = 0;

}  // namespace

Listener::Listener() : outer_(std::exchange(current_listener, this)) {}

Listener::~Listener() { current_listener = outer_; }

void warn(const std::string& text) {
  if (current_listener != nullptr && current_listener->heard_.insert(text).second) current_listener->on_warning(text);
}

Unreported::Unreported() { ++unreported_depth; }

Unreported::~Unreported() { --unreported_depth; }

Progress::Progress(std::string task, size_t total) : task_(std::move(task)), total_(total) { report(); }

void Progress::step() {
  ++done_;
  report();
}

void Progress::report() const {
  check_interrupt();
  if (current_listener != nullptr && unreported_depth == 0) current_listener->on_progress(task_, done_, total_);
}

}  // namespace hexcast
