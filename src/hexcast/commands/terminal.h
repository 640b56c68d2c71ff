#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "hexcast/base/progress.h"

namespace indicators {
class ProgressBar;
}

namespace hexcast::commands {

/// Shows each warning once, and progress bars if standard error is a terminal.
class Terminal {
 public:
  using ShowWarning = std::function<void(const std::string& text)>;

  /// By default, warnings go to standard error.
  explicit Terminal(ShowWarning show_warning = nullptr);
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  /// Sets the context's callbacks for progress and warnings. They are valid while this lives.
  void listen_to(Context& context);

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void on_progress(const std::string& task, size_t done, size_t total);
  void on_warning(const std::string& text);
  void clear_bar();

  ShowWarning show_warning_;
  std::unique_ptr<indicators::ProgressBar> bar_;
  std::vector<std::string> warnings_;
};

/// Prints a pass's result to standard error.
void show_graph(std::string_view pass, const std::string& graph);

/// "error: ", in colour if standard error is a terminal and NO_COLOR is not set.
std::string error_label();

/// To standard output, at once.
void print(const std::string& text);

/// The next line of standard input that is not blank; empty at its end.
std::optional<std::string> read_prompt();

}  // namespace hexcast::commands
