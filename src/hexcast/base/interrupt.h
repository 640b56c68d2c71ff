#pragma once

#include <exception>

#include "hexcast/base/context.h"

namespace hexcast {

/// Unwinds the stack after Ctrl-C, so that destructors end child processes and remove unfinished files.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// Throws Interrupted if the context asks for that. Long loops call this between steps.
inline void check_interrupt() {
  if (context().is_cancelled && context().is_cancelled()) throw Interrupted();
}

}  // namespace hexcast
