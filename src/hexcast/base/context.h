#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "hexcast/base/file.h"

namespace hexcast {

/// The settings and callbacks of one call into the library. Each thread has its own, so two builds in one process
/// share nothing. The library prints nothing by itself.
struct Context {
  /// The number of host engine threads, and of compilers that run at once. 0 means one for each usable core.
  int threads = 0;
  std::function<void(const std::string& task, size_t done, size_t total)> on_progress = nullptr;
  std::function<void(const std::string& text)> on_warning = nullptr;
  /// Receives the graph as text after each pass.
  std::function<void(std::string_view pass, const std::string& graph)> on_pass = nullptr;
  /// Long loops poll this between steps, and throw Interrupted once it returns true.
  std::function<bool()> is_cancelled = nullptr;
  /// Spells an option, with a value that may be empty, for a message. The default spelling is "--name value".
  std::function<std::string(std::string_view name, std::string_view value)> spell_option = nullptr;
  /// The folder of the wheel onnxruntime-qnn, and a Python that has huggingface_hub. If a path is empty,
  /// HEXCAST_QNN_WHEEL or HEXCAST_PYTHON names it.
  Path qnn_wheel = {};
  Path python = {};
};

/// Sets the current thread's context, until the scope ends.
class ContextScope {
 public:
  explicit ContextScope(Context context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  friend const Context& context();

  Context context_;
  const ContextScope* outer_;
};

const Context& context();

/// Returns the current settings for a helper thread. The callbacks stay with the caller's thread.
Context helper_context(int threads);

/// The current context without progress reports, for the parts of a larger task.
Context without_progress();

/// Names an option in a message, as the user would write it: `--emulate 0` in a shell, or `emulate=0` in Python.
std::string spelled(std::string_view name, std::string_view value = "");

}  // namespace hexcast
