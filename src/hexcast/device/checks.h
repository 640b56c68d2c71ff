#pragma once

#include "hexcast/device/workspace.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::device {

/// What a device says of itself.
struct Identity {
  /// The CPU architecture, as `uname -m` prints it.
  std::string machine;
  bool is_android = false;
  /// The chip's name, such as "SM8750P"; empty if the device does not report one.
  std::string chip_name;

  /// On x86, Qualcomm's libraries are the emulator.
  bool is_emulated() const { return machine == "x86_64"; }
  std::optional<qnn::Chip> chip() const;
};

/// Queries the device. Throws a Fault if that fails.
Identity identify(const Adb& adb);

/// What a .pte asks of a device.
struct Needs {
  std::string name = "the model";
  /// The chip that the .pte is compiled for. Empty if the model runs wholly on the CPU, or if there is no .pte.
  std::optional<qnn::Chip> chip = std::nullopt;
  std::string sdk_version = {};
  bool is_language_model = false;
  /// False for a .pte without delegates.
  bool uses_npu = true;
};

struct Examination {
  /// The findings, in the order in which they must be fixed.
  std::vector<Finding> findings;
  /// The runner and the libraries, to be pushed.
  Files tools;
  std::string runner_name;
};

Examination examine(const Identity& device, const DeviceOptions& options, const qnn::Settings& qnn, const Needs& needs);

/// Whether a runtime of this release loads the .pte.
Finding check_release(const std::string& release, std::string_view whose, const Needs& needs);

}  // namespace hexcast::device
