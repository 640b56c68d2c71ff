#include "hexcast/base/interrupt.h"

#include <atomic>

namespace hexcast {
namespace {

std::atomic<bool> requested = false;

}  // namespace

void request_interrupt() { requested = true; }

void check_interrupt() {
  if (requested && requested.exchange(false)) throw Interrupted();
}

}  // namespace hexcast
