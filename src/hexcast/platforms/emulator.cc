#include "hexcast/platforms/emulator.h"

namespace hexcast::platforms {

runtime::Platform emulator(const qnn::Settings& settings, bool profile) {
  return {[=](const pte::QnnDelegate& delegate) -> std::shared_ptr<qnn::LoadedBinary> {
    return qnn::load_on_emulator(settings, runtime::chip_of(delegate), delegate.context_binary, {.profile = profile});
  }};
}

}  // namespace hexcast::platforms
