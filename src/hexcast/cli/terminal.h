#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "hexcast/base/progress.h"

namespace indicators {
class ProgressBar;
}

namespace hexcast::cli {

/// Shows warnings on standard error, and progress bars too if that is a terminal.
class Terminal : public Listener {
 public:
  Terminal();
  ~Terminal() override;

  void on_progress(const std::string& task, size_t done, size_t total) override;
  void on_warning(const std::string& text) override;

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  virtual void show_warning(const std::string& text);
  void clear_bar();

  std::unique_ptr<indicators::ProgressBar> bar_;
  std::vector<std::string> warnings_;
};

/// "error: ", in colour if standard error is a terminal and NO_COLOR is not set.
std::string error_label();

/// To standard output, at once.
void print(const std::string& text);

/// The next line of standard input that is not blank; empty at its end.
std::optional<std::string> read_prompt();

}  // namespace hexcast::cli
