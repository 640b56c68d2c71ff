#pragma once

#include "hexcast/base/error.h"
#include "hexcast/device/child.h"
#include "hexcast/device/options.h"

namespace hexcast::device {

/// A failure of adb, of the device or of a program on it. The message quotes that program's output.
class Fault : public Error {
 public:
  using Error::Error;
};

/// Quotes any text as one word for the device's shell.
std::string shell_word(std::string_view text);

/// Runs adb commands. Every call has a timeout, and throws a Fault if it fails.
class Adb {
 public:
  explicit Adb(DeviceOptions options) : options_(std::move(options)) {}

  const DeviceOptions& options() const { return options_; }

  /// Returns each device's serial and state, such as "device" or "unauthorized".
  std::vector<std::pair<std::string, std::string>> list_devices() const;
  /// Runs a script on the device, and returns the lines that it prints. Messages call the script `name`.
  std::vector<std::string> shell(std::string_view name, const std::string& script, const Timeout& timeout) const;
  std::vector<std::string> shell(const std::string& script) const;
  /// Starts a script that reads its standard input. `ask` talks to it.
  std::unique_ptr<Child> start_shell(const std::string& script) const;
  void push(const std::vector<Path>& files, const std::string& destination) const;
  void pull(const std::string& source, const Path& destination, uint64_t expected_bytes) const;

 private:
  std::vector<std::string> command_for(const std::vector<std::string>& words) const;
  Finished call(const std::vector<std::string>& words, const Timeout& timeout) const;
  void transfer(const std::vector<std::string>& words, uint64_t bytes) const;

  DeviceOptions options_;
};

/// Sends a line to a script, and returns the next line that starts with `reply_mark`. It throws a Fault if the script
/// ends first.
std::string ask(Child& shell, std::string_view name, const std::string& line, std::string_view reply_mark,
                const Timeout& timeout);

/// Throws a Fault that quotes the last lines of a program, and that gives the fix if they show a known cause.
[[noreturn]] void fail_as(std::string_view name, const Finished& finished);

}  // namespace hexcast::device
