#pragma once

#include <string>

#include "hexcast/base/file.h"

namespace hexcast {

/// A phone or a board that adb reaches.
struct DeviceOptions {
  /// If empty, no device is used.
  std::string serial = {};
  /// The machine of adb's server, if that is not this one.
  std::string host = {};
  /// The SDK's folder of libraries for the device, such as "aarch64-android". If empty, the device is asked.
  std::string target = {};
  /// A build of ExecuTorch for the device. Its runners then take the place of hexcast-run.
  Path build_folder = {};
  /// hexcast-run, built for the device. If empty, it is looked for beside hexcast.
  Path runner = {};
  /// On the device.
  std::string folder = "/data/local/tmp/hexcast";
  bool shared_buffer = false;
  /// As ExecuTorch numbers them; 2 is burst.
  int performance_mode = 2;
  /// How long one step may take: an answer of adb, the loading of the model, or one call of it.
  double timeout_seconds = 60;

  bool is_given() const { return !serial.empty(); }
};

/// The outcome of one check.
struct Finding {
  enum class Level : uint8_t { Fine, Warning, Problem };

  Level level;
  std::string topic;
  std::string text;
  std::string fix = {};
};

}  // namespace hexcast
