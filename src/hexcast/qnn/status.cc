#include "hexcast/qnn/status.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "hexcast/base/text.h"

namespace hexcast::qnn {
namespace {

std::vector<long> major_and_minor(const std::string& release) {
  std::vector<long> numbers;
  for (const std::string& part : split(release, '.')) numbers.push_back(std::strtol(part.c_str(), nullptr, 10));
  numbers.resize(2);
  return numbers;
}

}  // namespace

std::string explain_status(uint64_t status) {
  constexpr std::string_view kNoSkeleton =
      "the NPU's own library did not load; check that the Skel and Stub libraries are for this chip and from the same "
      "SDK";
  constexpr std::string_view kOldRuntime = "the runtime is probably older than the compiler; use a newer QNN SDK";
  constexpr std::string_view kLostNpu = "the NPU stopped answering; run again, or restart the device";
  static const std::map<uint64_t, std::string_view> meanings = {
      {1000, "these libraries, or this chip, lack a feature that the model needs"},
      {1002, "the graph could not be prepared, or the NPU's memory ran out; try fewer bits, or more shards"},
      {1003, kLostNpu},
      {1006, "these libraries do not know this chip; use a newer QNN SDK"},
      {1007, kLostNpu},
      {1008, "the libraries come from different SDKs; take them all from one"},
      {1010, "the NPU is busy; stop other programs that use it"},
      {1011, kLostNpu},
      {4000,
       "this machine is no Snapdragon, or the NPU's own library did not load; check that the Skel and Stub libraries "
       "are "
       "for this chip and from the same SDK"},
      {5000, kOldRuntime},
      {5004, kOldRuntime},
      {5005, "the binary is for another chip, or too large for this one; compile it for the device's chip"},
      {5008, "the binary needs more VTCM than the device gives; compile it for less VTCM"},
      {6033, "the NPU took too long, and was stopped"},
      {14001, kNoSkeleton},
      {14002, "the NPU is not available; restart the device"},
      {14004, "this user may not use the NPU"},
      {30010, "the binary is cut short; copy the file again"}};
  return std::string(meanings.contains(status) ? meanings.at(status) : "");
}

std::string explain_log(std::string_view log) {
  for (const std::string& line : split(log, '\n')) {
    const std::vector<std::string> words = split(trim(line), ' ');
    for (size_t i = 1; i < words.size(); ++i) {
      const bool follows_error = words[i - 1].starts_with("err") || words[i - 1].starts_with("Err");
      const uint64_t status = follows_error ? std::strtoull(words[i].c_str(), nullptr, 0) : 0;
      if (const std::string meaning = explain_status(status); !meaning.empty())
        return format("status {} means that {}", status, meaning);
    }
  }
  return "";
}

std::string release_of(std::string_view build) {
  if (build.starts_with('v')) build.remove_prefix(1);
  std::vector<std::string> parts = split(build, '.');
  parts.resize(std::min<size_t>(parts.size(), 3));
  return join(parts, ".");
}

bool is_too_old(const std::string& runtime, const std::string& binary) {
  return !runtime.empty() && major_and_minor(runtime) < major_and_minor(binary);
}

}  // namespace hexcast::qnn
