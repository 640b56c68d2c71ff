#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct reproc_t;

namespace hexcast {

/// A program that we talk to over its standard input and output. No call waits for ever: a child that dies, stalls or
/// times out gives an Error with the cause and the last line of its standard error. The destructor kills the child.
class ChildProcess {
 public:
  struct Options {
    std::string name;  ///< What messages call the child.
    std::vector<std::string> command;
    /// Variables, as NAME=VALUE, that the child gets after those of our own environment.
    std::vector<std::string> environment = {};
    /// How long the child may keep us waiting without using any CPU time.
    std::chrono::duration<double> stall_limit{20};
    /// Whether to copy the child's standard error to ours.
    bool verbose = false;
  };

  explicit ChildProcess(Options options);

  /// Reads and writes fail once `limit` has passed from now.
  void set_time_limit(std::chrono::duration<double> limit);

  void write(std::span<const std::byte> data);
  void read(std::span<std::byte> data);

 private:
  using Clock = std::chrono::steady_clock;

  void wait_for(int event);
  bool collect_stderr();
  [[noreturn]] void fail_as_ended();
  [[noreturn]] void fail_because(const std::string& cause) const;

  Options options_;
  std::unique_ptr<reproc_t, reproc_t* (*)(reproc_t*)> process_;
  std::chrono::duration<double> time_limit_ = std::chrono::hours(1);
  Clock::time_point limit_start_ = Clock::now();
  std::string stderr_tail_;
};

}  // namespace hexcast
