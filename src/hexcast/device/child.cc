#include "hexcast/device/child.h"

#include <algorithm>
#include <chrono>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::device {

Finished Child::wait(const Timeout& timeout, std::string_view input, std::string_view reply_mark) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kMostKept = 16'000'000;
  Finished finished;
  size_t kept = 0;
  size_t steps = 0;
  Clock::time_point last_step = Clock::now();
  const auto take_line = [&](std::string line) {
    if (line.ends_with('\r')) line.pop_back();
    if (!reply_mark.empty() && line.starts_with(reply_mark)) {
      finished.reply = line;
    } else if (timeout.on_line && timeout.on_line(line) && steps++ < timeout.steps) {
      last_step = Clock::now();
    } else {
      kept += line.size() + sizeof(std::string);
      finished.lines.push_back(std::move(line));
    }
  };

  while (true) {
    check_interrupt();
    program_.write_some(input);
    const std::optional<std::string> ended = program_.outcome();
    const std::string text = program_.read_some();
    std::vector<std::string> lines = split(rest_ + text, '\n');
    rest_ = lines.back();
    lines.pop_back();
    std::ranges::for_each(lines, take_line);
    if (finished.reply) return finished;
    if (ended && text.empty()) {
      finished.fault = *ended;
    } else if (kept + rest_.size() > kMostKept) {
      finished.fault = "flooded its output, and was stopped";
    } else if (std::chrono::duration<double>(Clock::now() - last_step).count() > timeout.seconds) {
      finished.fault = format("made no progress for {:.3g} s, and was stopped ({} sets that limit)", timeout.seconds,
                              spelled("timeout"));
    } else {
      continue;
    }
    finished.was_killed = !ended || !text.empty();
    if (!rest_.empty()) finished.lines.push_back(rest_);
    return finished;
  }
}

}  // namespace hexcast::device
