#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "hexcast/base/file.h"
#include "hexcast/qnn/direct/abi.h"

namespace hexcast::qnn {

/// A handle of QNN that frees itself.
using Owned = std::shared_ptr<void>;

/// The function table of one of Qualcomm's libraries. A library is never unloaded, as it keeps threads of its own.
class Library {
 public:
  static Library open_backend(const Path& folder);
  static Library open_system(const Path& folder);

  template <class... Args>
  abi::Status try_call(abi::Function<Args...> function, std::type_identity_t<Args>... arguments) const {
    return reinterpret_cast<abi::Status (*)(Args...)>(functions_[function.slot])(arguments...);
  }

  /// Fails with the errors that the call logged.
  template <class... Args>
  void call(abi::Function<Args...> function, std::type_identity_t<Args>... arguments) const {
    take_log();
    if (const abi::Status status = try_call(function, arguments...); status != 0) fail_call(function.name, status);
  }

  /// Frees the handle with this function, once its last copy is gone. The `parent` is freed after it.
  Owned own(abi::Handle handle, abi::Function<abi::Handle> free, Owned parent = nullptr) const;

  /// Returns a backend library's release, as in "2.51.0".
  std::string release() const;

  struct LogLine {
    bool is_error;
    std::string text;
  };

  /// QNN's log callback has no user pointer, so each thread has a log, which its next call clears.
  static void log(const char* pattern, uint32_t level, uint64_t time, va_list arguments);
  static void echo_log(bool enabled);
  static std::vector<LogLine> take_log();
  /// The first few distinct errors of the log, as one line.
  static std::string take_errors();

 private:
  explicit Library(void* const* functions) : functions_(functions) {}
  [[noreturn]] static void fail_call(const char* name, abi::Status status);

  void* const* functions_;
};

}  // namespace hexcast::qnn
