#include "hexcast/platforms/local_npu.h"

#include "hexcast/base/error.h"

namespace hexcast::platforms {

LocalNpu::LocalNpu(const pte::Program& program, const Options& options) : options_(options) {
  const auto uses_npu = [](const pte::Method& method) { return !method.delegates.empty(); };
  const auto first = std::ranges::find_if(program.methods, uses_npu);
  if (first == program.methods.end()) return;
  const pte::QnnDelegate delegate = pte::unpack(first->delegates[0]);
  if (delegate.performance_mode < 0 || delegate.performance_mode > qnn::kLastPerformanceMode)
    fail("asks for the HTP performance mode {}, which hexcast does not know", delegate.performance_mode);
  own_mode_ = static_cast<qnn::PerformanceMode>(delegate.performance_mode);
  backend_ = std::make_shared<qnn::Backend>(options.libraries, runtime::chip_of(delegate), qnn::Backend::Use::Run,
                                            options.is_verbose);
}

runtime::Platform LocalNpu::platform() const {
  const auto load = [*this](const pte::QnnDelegate& delegate) -> std::shared_ptr<qnn::LoadedBinary> {
    return backend_->load(delegate.context_binary, {options_.profile, delegate.spill_fill_bytes});
  };
  runtime::Platform platform = {load};
  if (backend_ != nullptr && options_.shares_memory)
    platform.allocate = [backend = backend_](size_t size) { return backend->allocate(size); };
  return runtime::loading_once(platform);
}

void LocalNpu::end_vote() noexcept {
  if (backend_ != nullptr) backend_->end_vote();
}

void LocalNpu::set_performance_mode(qnn::PerformanceMode mode) {
  if (backend_ != nullptr) backend_->set_performance_mode(mode);
}

}  // namespace hexcast::platforms
