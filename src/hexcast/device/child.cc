// This file avoids reproc, which waits until a child's own children have ended too. adb leaves its server running.

#include "hexcast/device/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::device {

Child::Child(const std::vector<std::string>& command, bool takes_input) {
  std::array<int, 2> output = {};
  if (pipe2(output.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  output_ = output[0];
  // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
  std::array<int, 2> input = {-1, -1};
  if (takes_input && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input.data()) != 0)
    fail("cannot make a socket pair: {}", std::strerror(errno));
  input_ = input[0];

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (takes_input) {
    posix_spawn_file_actions_adddup2(&files, input[1], STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&files, output[1], stream);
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
  close(output[1]);
  if (takes_input) close(input[1]);
}

Child::~Child() {
  if (input_ >= 0) close(input_);
  close(output_);
  if (fault_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

const std::optional<std::string>& Child::outcome() {
  int status = 0;
  if (fault_ || waitpid(pid_, &status, WNOHANG) != pid_) return fault_;
  if (WIFSIGNALED(status)) return fault_ = format("died ({})", strsignal(WTERMSIG(status)));
  return fault_ = WEXITSTATUS(status) == 0 ? "" : format("ended with status {}", WEXITSTATUS(status));
}

std::string Child::read_some() const {
  constexpr int kMomentMilliseconds = 10;
  pollfd output = {output_, POLLIN, 0};
  if (poll(&output, 1, kMomentMilliseconds) <= 0) return "";
  std::string text(1 << 16, '\0');
  text.resize(std::max<ssize_t>(read(output_, text.data(), text.size()), 0));
  // A closed pipe always polls as ready, so a sleep avoids a busy loop.
  if (text.empty()) usleep(1000);
  return text;
}

void Child::write_some(std::string_view& input) const {
  if (input.empty()) return;
  input.remove_prefix(std::max<ssize_t>(::send(input_, input.data(), input.size(), MSG_DONTWAIT | MSG_NOSIGNAL), 0));
}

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
    write_some(input);
    const std::optional<std::string> ended = outcome();
    const std::string text = read_some();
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
