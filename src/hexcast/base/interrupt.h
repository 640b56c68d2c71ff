#pragma once

#include <exception>
#include <functional>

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

/// While it lives, this thread asks `is_wanted` in place of that request: for a thread that works for another, or for a
/// host such as Python, which has its own signal handlers.
class InterruptSource {
 public:
  explicit InterruptSource(std::function<bool()> is_wanted);
  ~InterruptSource();
  InterruptSource(const InterruptSource&) = delete;
  InterruptSource& operator=(const InterruptSource&) = delete;

 private:
  friend void check_interrupt();

  std::function<bool()> is_wanted_;
  const InterruptSource* outer_;
};

}  // namespace hexcast
