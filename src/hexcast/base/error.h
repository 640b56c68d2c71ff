#pragma once

#include <stdexcept>
#include <utility>

#include "hexcast/base/text.h"

namespace hexcast {

/// Bad input or a failed step. The message names the thing, what was needed, what was found, and what to do next.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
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
    fail("{}: {}", where, error.what());
  }
}

}  // namespace hexcast
