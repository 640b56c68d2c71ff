#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/base/os.h"

namespace hexcast::device {

struct Timeout {
  /// The longest wait for the end, or for the next step.
  double seconds;
  /// The most steps that are expected. Further steps do not reset the timer, so that the wait is bounded.
  size_t steps = 0;
  /// Receives each line of output. If it returns true, the line counts as a step and is not kept.
  std::function<bool(const std::string& line)> on_line = nullptr;
};

struct Finished {
  /// What went wrong, as in "ended with status 1"; empty if nothing did.
  std::string fault;
  /// Standard output and standard error together.
  std::vector<std::string> lines;
  /// Whether hexcast gave the program up, as it stalled or flooded its output.
  bool was_killed = false;
  /// The line at which the wait ended, while the program still runs.
  std::optional<std::string> reply = std::nullopt;
};

/// A program whose output is read line by line. Its own children may outlive it, as adb leaves its server running.
class Child {
 public:
  /// Without `takes_input`, its standard input is empty.
  explicit Child(const std::vector<std::string>& command, bool takes_input = false) : program_(command, takes_input) {}

  /// Sends the input, and waits until the program ends, stalls or floods, or prints a line that starts with
  /// `reply_mark`.
  Finished wait(const Timeout& timeout, std::string_view input = {}, std::string_view reply_mark = {});

 private:
  os::Program program_;
  /// The start of a line that has not ended yet.
  std::string rest_;
};

}  // namespace hexcast::device
