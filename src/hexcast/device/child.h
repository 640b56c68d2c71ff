#pragma once

#include <functional>
#include <string>
#include <vector>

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
  /// Whether hexcast ended the program, as it stalled or flooded its output.
  bool was_killed = false;
};

/// Runs a program from PATH without a shell and without input. If it stalls or floods, it is killed with its children.
Finished run_child(const std::vector<std::string>& command, const Timeout& timeout);

}  // namespace hexcast::device
