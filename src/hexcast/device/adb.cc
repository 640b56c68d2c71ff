#include "hexcast/device/adb.h"

#include <algorithm>
#include <cstring>

#include "hexcast/qnn/status.h"

namespace hexcast::device {
namespace {

/// An old adbd passes no exit status on, and a lost connection can look like success. So each script ends in this line.
constexpr std::string_view kStatusLine = "hexcast-status ";

std::string last_words(const std::vector<std::string>& lines) {
  constexpr size_t kMostLines = 4;
  constexpr size_t kLongest = 400;
  std::vector<std::string> words;
  for (auto line = lines.rbegin(); line != lines.rend() && words.size() < kMostLines; ++line) {
    std::string text(trim(*line).substr(0, kLongest));
    std::ranges::replace_if(text, [](unsigned char each) { return each < ' '; }, ' ');
    text = replaced(text, "error: ", "");
    // A line that starts with "#" or "*" is a banner.
    if (!text.empty() && text.find_first_of("#*") != 0 && std::ranges::count(words, text) == 0)
      words.insert(words.begin(), text);
  }
  return join(words, " | ");
}

std::string fix_for(const std::string& message) {
  constexpr const char* kReconnect = "check the cable, and connect the device again";
  constexpr const char* kWrongRunner = "give a runner that is built for this device";
  const std::vector<std::pair<std::string_view, std::string>> fixes = {
      {"cannot be started", "install adb (Android's platform tools, or the package adb), and put it on PATH"},
      {"unauthorized", "unlock the device, and allow USB debugging in the dialog there"},
      {"no permissions", "give your user access to the USB device, with a udev rule or the group plugdev"},
      {"offline", "connect the device again, or run `adb reconnect offline`"},
      {"' not found", "use a serial that `adb devices` lists"},
      {"no devices", kReconnect},
      {"No space left", "free some space on the device"},
      {"Read-only file system", "name a writable folder with " + spelled("device_folder")},
      {"Permission denied",
       "adb must be able to write and run programs in its folder; name another one with " + spelled("device_folder")},
      {"Exec format error", kWrongRunner},
      {"not executable", kWrongRunner},
      {": closed", kReconnect},
      {"lost the connection", kReconnect},
      {"EOF", kReconnect}};
  for (const auto& [sign, fix] : fixes) {
    if (message.find(sign) != std::string::npos) return fix;
  }
  return "";
}

std::string describe_status(int status) {
  constexpr int kSignalBase = 128;
  if (status > kSignalBase && status < 2 * kSignalBase - 1) return format("died ({})", strsignal(status - kSignalBase));
  return status == 0 ? "" : format("ended with status {}", status);
}

std::string with_status_line(const std::string& script) {
  return format("({}) 2>&1; s=$?; echo; echo {}$s", script, kStatusLine);
}

/// Fails unless the script ended with the status 0.
std::vector<std::string> lines_of_script(std::string_view name, Finished finished) {
  const auto status =
      std::ranges::find_if(finished.lines, [](const auto& line) { return line.starts_with(kStatusLine); });
  if (status == finished.lines.end()) {
    if (finished.fault.empty()) finished.fault = "lost the connection";
    fail_as(finished.was_killed ? name : "adb", finished);
  }
  finished.fault = describe_status(static_cast<int>(std::strtol(status->c_str() + kStatusLine.size(), nullptr, 10)));
  finished.lines.erase(status, finished.lines.end());
  if (!finished.fault.empty()) fail_as(name, finished);
  return finished.lines;
}

}  // namespace

void fail_as(std::string_view name, const Finished& finished) {
  const std::string words = last_words(finished.lines);
  const std::string text = format("{} {}{}{}", name, finished.fault, words.empty() ? "" : ": ", words);
  const std::string fix = fix_for(text);
  throw Fault(text, fix.empty() ? qnn::explain_log(join(finished.lines, "\n")) : fix);
}

std::string shell_word(std::string_view text) { return "'" + replaced(text, "'", "'\\''") + "'"; }

std::vector<std::string> Adb::command_for(const std::vector<std::string>& words) const {
  std::vector<std::string> command = {"adb"};
  if (!options_.host.empty()) command.insert(command.end(), {"-H", options_.host});
  if (options_.is_given()) command.insert(command.end(), {"-s", options_.serial});
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

Finished Adb::call(const std::vector<std::string>& words, const Timeout& timeout) const {
  return Child(command_for(words)).wait(timeout);
}

std::vector<std::pair<std::string, std::string>> Adb::list_devices() const {
  const Finished finished = call({"devices"}, {options_.timeout_seconds});
  if (!finished.fault.empty()) fail_as("adb", finished);
  std::vector<std::pair<std::string, std::string>> devices;
  for (const std::string& line : finished.lines) {
    if (const std::vector<std::string> fields = split(line, '\t'); fields.size() == 2)
      devices.emplace_back(fields[0], fields[1]);
  }
  return devices;
}

std::vector<std::string> Adb::shell(std::string_view name, const std::string& script, const Timeout& timeout) const {
  return lines_of_script(name, call({"shell", with_status_line(script)}, timeout));
}

std::unique_ptr<Child> Adb::start_shell(const std::string& script) const {
  return std::make_unique<Child>(command_for({"shell", with_status_line(script)}), true);
}

std::string ask(Child& shell, std::string_view name, const std::string& line, std::string_view reply_mark,
                const Timeout& timeout) {
  const Finished finished = shell.wait(timeout, line + "\n", reply_mark);
  if (!finished.reply) fail_as(name, {"ended without an answer", lines_of_script(name, finished)});
  return *finished.reply;
}

std::vector<std::string> Adb::shell(const std::string& script) const {
  return shell("adb shell", script, {options_.timeout_seconds});
}

void Adb::transfer(const std::vector<std::string>& words, uint64_t bytes) const {
  // adb says nothing while it copies.
  constexpr double kSlowestBytesPerSecond = 2e6;
  const Finished finished =
      call(words, {options_.timeout_seconds + static_cast<double>(bytes) / kSlowestBytesPerSecond});
  if (!finished.fault.empty()) fail_as("adb " + words[0], finished);
}

void Adb::push(const std::vector<Path>& files, const std::string& destination) const {
  std::vector<std::string> words = {"push"};
  uint64_t bytes = 0;
  for (const Path& file : files) {
    words.push_back(absolute(file));
    bytes += file_size(file);
  }
  words.push_back(destination);
  transfer(words, bytes);
}

void Adb::pull(const std::string& source, const Path& destination, uint64_t expected_bytes) const {
  transfer({"pull", source, absolute(destination)}, expected_bytes);
}

}  // namespace hexcast::device
