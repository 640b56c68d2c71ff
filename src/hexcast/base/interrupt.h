#pragma once

#include <exception>

namespace hexcast {

/// Unwinds the stack after Ctrl-C, so that destructors end child processes and remove unfinished files.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// Safe to call from a signal handler.
void request_interrupt();

/// Throws Interrupted if one was requested. Long loops call this between steps.
void check_interrupt();

}  // namespace hexcast
