#pragma once

#include <string>

#include "hexcast/base/options.h"
#include "hexcast/base/text.h"
#include "hexcast/qnn/performance_mode.h"

namespace hexcast {

/// A phone or a board that adb reaches.
struct DeviceOptions {
  /// If empty, no device is used.
  std::string serial = {};
  std::string host = {};
  std::string target = {};
  Path build_folder = {};
  Path runner = {};
  std::string folder = "/data/local/tmp/hexcast";
  bool shared_buffer = false;
  /// The HTP performance mode, numbered as in ExecuTorch.
  int performance_mode = 2;
  /// How long one step may take: an answer of adb, the loading of the model, or one call of it.
  double timeout_seconds = 60;

  static constexpr const char* kGroup = "Device";

  bool is_given() const { return !serial.empty(); }

  void declare(OptionList& options) {
    options.group(kGroup, [&] {
      options.add(&serial, "s device", "Run on this device, by its serial in `adb devices`");
      options.add(&host, "H host", "The machine of adb's server").defaults_to("this one");
      options.add(&target, "t target", "The SDK's folder of libraries, such as aarch64-android")
          .defaults_to("by the device");
      options.add(&build_folder, "b build_folder", "A build of ExecuTorch, whose runners replace hexcast-run");
      options.add(&runner, "runner", "hexcast-run, built for the device").defaults_to("beside hexcast");
      options.add(&folder, "device_folder", "Where to work on the device");
      options.add(&performance_mode, "htp_performance_mode", qnn::kPerformanceModeHelp)
          .within(0, qnn::kLastPerformanceMode);
      options.add(&shared_buffer, "shared_buffer",
                  "Pass inputs and outputs in memory that the app shares with the NPU");
    });
    options.add(
        &timeout_seconds, "timeout",
        format("Seconds for one step on a device [{}], or for one compile or emulated sample", timeout_seconds));
  }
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
