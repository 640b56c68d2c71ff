#include "hexcast/api/idle_flags.h"

namespace hexcast::api {

void refuse_given(const GivenFlags& flags, std::string_view reason) {
  for (const auto& [flag, is_given] : flags) {
    if (is_given) throw UsageError(format("{} has no effect {}", flag, reason));
  }
}

GivenFlags photo_flags(const Preprocessing& steps) {
  return {{"--preprocess", !steps.preset.empty()}, {"--resize", !steps.resize.empty()},
          {"--crop", !steps.crop.empty()},         {"--letterbox", steps.letterbox},
          {"--mean", !steps.mean.empty()},         {"--std", !steps.deviation.empty()}};
}

void refuse_idle_device_flags(const DeviceOptions& device, bool compiles) {
  if (!device.is_given()) {
    refuse_given({{"--host", !device.host.empty()},
                  {"--target", !device.target.empty()},
                  {"--build_folder", !device.build_folder.empty()},
                  {"--runner", !device.runner.empty()},
                  {"--device_folder", device.folder != DeviceOptions().folder},
                  {"--shared_buffer", device.shared_buffer && !compiles},
                  {"--htp_performance_mode", device.performance_mode != DeviceOptions().performance_mode}},
                 "without a device; name one with -s, or leave the flag out");
  }
  if (!device.build_folder.empty())
    refuse_given({{"--runner", !device.runner.empty()}}, "with -b, which brings its own runner; give one of the two");
}

}  // namespace hexcast::api
