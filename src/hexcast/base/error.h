#pragma once

#include <cstring>
#include <stdexcept>
#include <utility>

#include "hexcast/base/context.h"
#include "hexcast/base/text.h"

namespace hexcast {

/// Bad input or a failed step. The message names the thing, what was needed, what was found, and what to do next.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message), cause_size_(std::strlen(what())) {}
  /// The message joins the two parts. `doctor` shows them apart.
  Error(const std::string& cause, const std::string& remedy)
      : std::runtime_error(remedy.empty() ? cause : cause + "; " + remedy), cause_size_(std::strlen(cause.c_str())) {}

  std::string cause() const { return {what(), cause_size_}; }
  std::string remedy() const { return what()[cause_size_] == '\0' ? "" : what() + cause_size_ + 2; }

 private:
  size_t cause_size_;
};

/// Options that make no sense, whatever the files hold.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(hexcast::format(pattern, std::forward<Args>(arguments)...));
}

/// Runs `work`, and puts `where` (a file, a module) in front of the message of an Error that it throws.
template <class Work>
auto with_context(std::string_view where, Work&& work) {
  try {
    return work();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    throw Error(hexcast::format("{}: {}", where, error.cause()), error.remedy());
  }
}

}  // namespace hexcast
