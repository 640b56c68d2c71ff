#include "hexcast/api/unused_options.h"

namespace hexcast::api {

void refuse_unused_device_options(DeviceOptions device, bool compiles) {
  if (compiles) {
    device.shared_buffer = false;
    device.performance_mode = DeviceOptions().performance_mode;
  }
  if (!device.is_given())
    refuse_changed(device, DeviceOptions::kGroup,
                   format("without a device; name one with {}, or leave it out", spelled("device")));
  if (!device.build_folder.empty())
    refuse_changed(device, "runner",
                   format("with {}, which brings its own runner; give one of the two", spelled("build_folder")));
}

}  // namespace hexcast::api
