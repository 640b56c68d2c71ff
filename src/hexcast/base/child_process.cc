#include "hexcast/base/child_process.h"

#include <reproc/reproc.h>

#include <array>
#include <cstdio>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/os.h"

namespace hexcast {
namespace {

constexpr int kPollMilliseconds = 50;

std::string describe_exit(int status) {
  constexpr int kSignalBase = 128;
  if (status < 0) return "stopped answering";
  if (os::is_kill_signal(status - kSignalBase)) return "was killed, perhaps for lack of memory";
  if (status > kSignalBase) return format("crashed ({})", os::describe_signal(status - kSignalBase));
  return format("ended early with exit status {}", status);
}

}  // namespace

ChildProcess::ChildProcess(Options options) : options_(std::move(options)), process_(reproc_new(), reproc_destroy) {
  std::vector<const char*> arguments;
  for (const std::string& word : options_.command) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);

  std::vector<const char*> variables;
  for (const std::string& variable : options_.environment) variables.push_back(variable.c_str());
  variables.push_back(nullptr);

  reproc_options settings = {};
  settings.env.extra = variables.data();
  settings.redirect.err.type = REPROC_REDIRECT_PIPE;
  settings.stop.first = {REPROC_STOP_KILL, REPROC_INFINITE};
  settings.nonblocking = true;
  const int status = reproc_start(process_.get(), arguments.data(), settings);
  if (status < 0) fail("cannot start {}: {}", options_.command.front(), reproc_strerror(status));
}

void ChildProcess::set_time_limit(std::chrono::duration<double> limit) {
  time_limit_ = limit;
  limit_start_ = Clock::now();
}

void ChildProcess::write(std::span<const std::byte> data) {
  while (!data.empty()) {
    const int count = os::write_to_pipe(
        [&] { return reproc_write(process_.get(), reinterpret_cast<const uint8_t*>(data.data()), data.size()); });
    if (count == REPROC_EWOULDBLOCK) {
      wait_for(REPROC_EVENT_IN);
    } else if (count < 0) {
      fail_as_ended();
    } else {
      data = data.subspan(count);
    }
  }
}

void ChildProcess::read(std::span<std::byte> data) {
  while (!data.empty()) {
    const int count =
        reproc_read(process_.get(), REPROC_STREAM_OUT, reinterpret_cast<uint8_t*>(data.data()), data.size());
    if (count == REPROC_EWOULDBLOCK) {
      wait_for(REPROC_EVENT_OUT);
    } else if (count < 0) {
      fail_as_ended();
    } else {
      data = data.subspan(count);
    }
  }
}

void ChildProcess::wait_for(int event) {
  // A thread that only wakes to sleep again uses less CPU time than this during one `stall_limit`.
  const auto real_work = options_.stall_limit / 100;
  const int pid = reproc_pid(process_.get());
  auto used = os::processor_time(pid);
  // The wait is counted in polls, so that time during which this process was suspended too does not count as a stall.
  std::chrono::milliseconds idle{0};
  while (true) {
    reproc_event_source source = {process_.get(), event | REPROC_EVENT_ERR, 0};
    const int ready = reproc_poll(&source, 1, kPollMilliseconds);
    check_interrupt();
    if (ready == REPROC_EPIPE) fail_as_ended();
    if (ready > 0 && (source.events & REPROC_EVENT_ERR) != 0) collect_stderr();
    if (ready > 0 && (source.events & event) != 0) return;

    if (ready == 0) idle += std::chrono::milliseconds(kPollMilliseconds);
    if (const auto now_used = os::processor_time(pid); now_used - used > real_work) {
      used = now_used;
      idle = {};
    }
    if (idle > options_.stall_limit) {
      fail_because(format("stalled: it did no work for {:g} s", options_.stall_limit.count()));
    }
    if (Clock::now() - limit_start_ > time_limit_) {
      fail_because(format("did not finish within {:g} s; {} sets that limit", time_limit_.count(), spelled("timeout")));
    }
  }
}

bool ChildProcess::collect_stderr() {
  constexpr size_t kKept = 400;
  std::array<uint8_t, 16384> buffer = {};
  const int count = reproc_read(process_.get(), REPROC_STREAM_ERR, buffer.data(), buffer.size());
  if (count <= 0) return false;
  if (options_.verbose) std::fwrite(buffer.data(), 1, count, stderr);
  stderr_tail_.append(buffer.begin(), buffer.begin() + count);
  if (stderr_tail_.size() > kKept) stderr_tail_.erase(0, stderr_tail_.size() - kKept);
  return true;
}

void ChildProcess::fail_as_ended() {
  constexpr int kGraceMilliseconds = 2000;
  const int status = reproc_wait(process_.get(), kGraceMilliseconds);
  // Ctrl-C reaches the whole process group, and is then the real cause.
  check_interrupt();
  while (status >= 0 && collect_stderr()) {
  }
  fail_because(describe_exit(status));
}

void ChildProcess::fail_because(const std::string& cause) const {
  const std::string last_line = split(trim(stderr_tail_), '\n').back();
  // A line that starts with "#" is a banner, not an error message.
  if (last_line.empty() || last_line.starts_with('#')) fail("{} {}", options_.name, cause);
  fail("{} {}. Its last message: {}", options_.name, cause, last_line);
}

}  // namespace hexcast
