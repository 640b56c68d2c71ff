#pragma once

#include <vector>

#include "hexcast/base/file.h"

// The times in ExecuTorch's ETDump, as plain data.

namespace hexcast::etdump {

// The names that ExecuTorch's runtime gives.
inline constexpr std::string_view kExecuteRun = "Execute";
inline constexpr std::string_view kWholeMethod = "Method::execute";
inline constexpr std::string_view kDelegateCall = "DELEGATE_CALL";
inline constexpr std::string_view kKernelPrefix = "native_call_";

/// An empty run with this name marks a dump whose times come from the emulator.
inline constexpr std::string_view kEmulatorMark = "These times are the emulator's, and do not predict a device's.";

struct Event {
  std::string name;
  int32_t instruction = -1;
  /// The runtime's events are in nanoseconds. A delegate's events have their own unit, and QNN's all start at 0.
  uint64_t start = 0;
  uint64_t end = 0;
  bool is_delegated = false;

  uint64_t length() const;
};

/// One call of a method, or its loading.
struct Run {
  std::string name;
  std::vector<Event> events = {};
};

using Dump = std::vector<Run>;

bool is_etdump(const Bytes& file);
Dump read_etdump(const Path& path);
void write_etdump(const Path& path, const Dump& dump);

}  // namespace hexcast::etdump
