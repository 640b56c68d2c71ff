#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <ctime>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"

namespace hexcast::os {

int process_id() { return getpid(); }

void call_after_fork(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

void handle_stop_signals(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool has_input(std::chrono::milliseconds wait) {
  pollfd input = {STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, static_cast<int>(wait.count())) > 0;
}

std::optional<char> read_input() {
  char byte = 0;
  return read(STDIN_FILENO, &byte, 1) == 1 ? std::optional(byte) : std::nullopt;
}

void wait_until_input_closes() {
  pollfd input = {STDIN_FILENO, 0, 0};
  while (poll(&input, 1, -1) <= 0) continue;
}

std::FILE* take_standard_output() {
  // Larger pipes transfer weights with fewer context switches.
  constexpr int kPipeBytes = 1 << 20;
  for (const int pipe : {STDIN_FILENO, STDOUT_FILENO}) fcntl(pipe, F_SETPIPE_SZ, kPipeBytes);
  std::FILE* own = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  return own;
}

std::chrono::nanoseconds processor_time(int process) {
  clockid_t clock = 0;
  timespec time = {};
  if (clock_getcpuclockid(process, &clock) == 0) clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::string describe_signal(int number) { return strsignal(number); }

bool is_kill_signal(int number) { return number == SIGKILL; }

// SIGPIPE is blocked in this thread alone, as its handler belongs to the host program.
int write_to_pipe(const std::function<int()>& write) {
  sigset_t sigpipe;
  sigset_t before;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  const int count = write();
  const timespec no_wait = {};
  sigtimedwait(&sigpipe, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return count;
}

Program::Program(const std::vector<std::string>& command, bool takes_input) {
  std::array<int, 2> output = {};
  if (pipe2(output.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", last_error());
  output_ = output[0];
  // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
  std::array<int, 2> input = {-1, -1};
  if (takes_input && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input.data()) != 0)
    fail("cannot make a socket pair: {}", last_error());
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
  if (const int error = posix_spawnp(&process_, arguments[0], &files, &attributes, arguments.data(), environ);
      error != 0)
    fault_ = format("cannot be started ({})", std::strerror(error));
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  close(output[1]);
  if (takes_input) close(input[1]);
}

Program::~Program() {
  if (input_ >= 0) close(input_);
  close(output_);
  if (fault_) return;
  kill(-process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

const std::optional<std::string>& Program::outcome() {
  int status = 0;
  if (fault_ || waitpid(process_, &status, WNOHANG) != process_) return fault_;
  if (WIFSIGNALED(status)) return fault_ = format("died ({})", strsignal(WTERMSIG(status)));
  return fault_ = WEXITSTATUS(status) == 0 ? "" : format("ended with status {}", WEXITSTATUS(status));
}

std::string Program::read_some() const {
  constexpr int kMomentMilliseconds = 10;
  pollfd output = {output_, POLLIN, 0};
  if (poll(&output, 1, kMomentMilliseconds) <= 0) return "";
  std::string text(1 << 16, '\0');
  text.resize(std::max<ssize_t>(read(output_, text.data(), text.size()), 0));
  // A closed pipe always polls as ready, so a sleep avoids a busy loop.
  if (text.empty()) usleep(1000);
  return text;
}

void Program::write_some(std::string_view& input) const {
  if (input.empty()) return;
  input.remove_prefix(std::max<ssize_t>(::send(input_, input.data(), input.size(), MSG_DONTWAIT | MSG_NOSIGNAL), 0));
}

}  // namespace hexcast::os
