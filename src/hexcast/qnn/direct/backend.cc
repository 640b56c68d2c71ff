#include "hexcast/qnn/direct/backend.h"

#include "hexcast/base/error.h"
#include "hexcast/qnn/direct/config_list.h"

namespace hexcast::qnn {

Backend::Backend(const Path& folder, Chip chip, Use use, bool is_verbose)
    : folder_(folder),
      chip_(std::move(chip)),
      library_(Library::open_backend(folder)),
      shared_memory_(use == Use::Run ? SharedMemory::open() : nullptr) {
  abi::Handle log = nullptr;
  const uint32_t level = use == Use::Compile || is_verbose ? abi::kInfoLevel : abi::kErrorLevel;
  library_.call(abi::kLogCreate, Library::log, level, &log);
  const Owned owned_log = library_.own(log, abi::kLogFree);

  abi::Handle handle = nullptr;
  library_.call(abi::kBackendCreate, log, nullptr, &handle);
  backend_ = library_.own(handle, abi::kBackendFree, owned_log);

  constexpr uint32_t kSocOption = 0;
  const ConfigList settings({abi::HtpSetting{kSocOption, {chip_.soc_model}}});
  if (has_npu()) {
    // A device knows its own chip.
    library_.call(abi::kDeviceCreate, log, nullptr, &handle);
  } else if (library_.try_call(abi::kDeviceCreate, log, settings.get(), &handle) != 0) {
    fail("Qualcomm's libraries do not know the chip {} (id {}); check the id, or use a newer SDK", chip_.name,
         chip_.soc_model);
  }
  device_ = library_.own(handle, abi::kDeviceFree, backend_);
}

Bytes Backend::allocate(size_t size) const {
  return has_npu() && size > 0 ? shared_memory_->allocate(size) : Bytes::allocate(size);
}

}  // namespace hexcast::qnn
