#pragma once

#include <exception>
#include <stop_token>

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

/// For a thread that works for another: it heeds only this token, and leaves Ctrl-C to the other.
void interrupt_this_thread_by(std::stop_token token);

}  // namespace hexcast
