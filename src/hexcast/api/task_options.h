#pragma once

#include "hexcast/api/options.h"

// The options that the commands of all tasks share.

namespace hexcast {

/// How a task's methods are quantized, compiled and checked.
struct BundleOptions {
  Path output_folder;
  ChipChoice chip = {};
  std::string scheme = {};
  std::optional<double> target_sqnr_db = std::nullopt;
  bool use_cache = true;
  std::optional<size_t> emulated_samples = std::nullopt;
  QnnOptions qnn = {};
  /// A device takes the emulator's place.
  DeviceOptions device = {};

  void declare(OptionList& options) {
    declare_output_folder(output_folder, options);
    chip.declare(options);
    options.add(&scheme, "c config scheme", "auto, or a fixed scheme such as 16a8w or 16a16w").defaults_to("auto");
    options.add(&target_sqnr_db, "target_sqnr", "The SQNR in dB that auto must reach");
    options.add(&use_cache, "no_cache", "Neither read nor write the cache of earlier results").inverted();
    options.add(&emulated_samples, "emulate", "How many samples of each method the emulator checks")
        .defaults_to("all if quick, else the most extreme");
    qnn.declare(options);
    device.declare(options);
  }
};

/// A task's model, and where it runs.
struct TaskModel {
  /// A bundle; to run in floats, also a checkpoint.
  std::string name = {};
  /// If empty, the host engine, unless there is a device.
  std::string place = {};
  QnnOptions qnn = {};
  DeviceOptions device = {};

  void declare(OptionList& options) {
    options.add(&name, "a artifact", "A bundle; to run in floats, also a checkpoint's folder or hub name").required();
    options.add(&place, "on", "host (the quantized model), emulator (the compiled one) or float")
        .one_of({"host", "emulator", "float"})
        .defaults_to("host");
    qnn.declare(options);
    device.declare(options);
  }

  /// Narrows the options above for a command that compares a bundle with `float_model`.
  static void declare_for_eval(std::string& float_model, OptionList& options) {
    options.find("artifact")->help = "A bundle";
    options.find("on")->one_of({"host", "emulator"}).help = "host (the quantized model) or emulator (the compiled one)";
    options.add(&float_model, "float", "The float model's folder or hub name")
        .defaults_to("the one that the bundle records");
  }
};

}  // namespace hexcast
