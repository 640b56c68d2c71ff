// This file avoids reproc, which waits until a child's own children have ended too. adb leaves its server running.

#include "hexcast/device/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::device {
namespace {

/// A running program, in a process group of its own.
class Child {
 public:
  explicit Child(const std::vector<std::string>& command) {
    std::array<int, 2> ends = {};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
    output_ = ends[0];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&files, ends[1], stream);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    std::vector<char*> arguments;
    for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);
    if (const int error = posix_spawnp(&pid_, arguments[0], &files, &attributes, arguments.data(), environ); error != 0)
      fault_ = format("cannot be started ({})", std::strerror(error));
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
  }

  ~Child() {
    close(output_);
    if (fault_) return;
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Returns nothing while the program runs. Afterwards it returns what went wrong, or an empty string on success.
  const std::optional<std::string>& outcome() {
    int status = 0;
    if (fault_ || waitpid(pid_, &status, WNOHANG) != pid_) return fault_;
    if (WIFSIGNALED(status)) return fault_ = format("died ({})", strsignal(WTERMSIG(status)));
    return fault_ = WEXITSTATUS(status) == 0 ? "" : format("ended with status {}", WEXITSTATUS(status));
  }

  /// Returns the available output, after waiting briefly for some.
  std::string read_some() const {
    constexpr int kMomentMilliseconds = 10;
    pollfd output = {output_, POLLIN, 0};
    if (poll(&output, 1, kMomentMilliseconds) <= 0) return "";
    std::string text(1 << 16, '\0');
    text.resize(std::max<ssize_t>(read(output_, text.data(), text.size()), 0));
    // A closed pipe always polls as ready, so a sleep avoids a busy loop.
    if (text.empty()) usleep(1000);
    return text;
  }

 private:
  pid_t pid_ = 0;
  int output_ = -1;
  std::optional<std::string> fault_;
};

}  // namespace

Finished run_child(const std::vector<std::string>& command, const Timeout& timeout) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kMostKept = 16'000'000;
  Child child(command);
  Finished finished;
  std::string rest;
  size_t kept = 0;
  size_t steps = 0;
  Clock::time_point last_step = Clock::now();
  const auto take_line = [&](std::string line) {
    if (line.ends_with('\r')) line.pop_back();
    if (timeout.on_line && timeout.on_line(line) && steps++ < timeout.steps) {
      last_step = Clock::now();
      return;
    }
    kept += line.size() + sizeof(std::string);
    finished.lines.push_back(std::move(line));
  };

  while (true) {
    check_interrupt();
    const std::optional<std::string> outcome = child.outcome();
    const std::string text = child.read_some();
    std::vector<std::string> lines = split(rest + text, '\n');
    rest = lines.back();
    lines.pop_back();
    std::ranges::for_each(lines, take_line);
    if (outcome && text.empty()) {
      finished.fault = *outcome;
    } else if (kept + rest.size() > kMostKept) {
      finished.fault = "flooded its output, and was stopped";
    } else if (std::chrono::duration<double>(Clock::now() - last_step).count() > timeout.seconds) {
      finished.fault = format("made no progress for {:.3g} s, and was stopped ({} sets that limit)", timeout.seconds,
                              spelled("timeout"));
    } else {
      continue;
    }
    finished.was_killed = !outcome || !text.empty();
    if (!rest.empty()) finished.lines.push_back(rest);
    return finished;
  }
}

}  // namespace hexcast::device
