#include "hexcast/base/interrupt.h"

#include <atomic>
#include <utility>

namespace hexcast {
namespace {

std::atomic<bool> requested = false;
thread_local const InterruptSource* own_source = nullptr;

}  // namespace

void request_interrupt() { requested = true; }

void check_interrupt() {
  if (own_source != nullptr ? own_source->is_wanted_() : requested && requested.exchange(false)) throw Interrupted();
}

InterruptSource::InterruptSource(std::function<bool()> is_wanted)
    : is_wanted_(std::move(is_wanted)), outer_(std::exchange(own_source, this)) {}

InterruptSource::~InterruptSource() { own_source = outer_; }

}  // namespace hexcast
