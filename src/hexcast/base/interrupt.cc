#include "hexcast/base/interrupt.h"

#include <atomic>

namespace hexcast {
namespace {

std::atomic<bool> requested = false;
thread_local std::stop_token own_token;

}  // namespace

void request_interrupt() { requested = true; }

void check_interrupt() {
  if (own_token.stop_possible() ? own_token.stop_requested() : requested && requested.exchange(false))
    throw Interrupted();
}

void interrupt_this_thread_by(std::stop_token token) { own_token = std::move(token); }

}  // namespace hexcast
