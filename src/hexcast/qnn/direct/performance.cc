// The clocks and latencies are those that ExecuTorch votes for.

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/qnn/direct/backend.h"

namespace hexcast::qnn {
namespace {

struct Vote {
  uint32_t voltage_corner;
  uint32_t sleep_microseconds;
  /// How long the CPU spins for the NPU's answer before it sleeps.
  uint32_t polling_microseconds;
};

Vote vote_for(PerformanceMode mode) {
  switch (mode) {
    case PerformanceMode::Burst: return {0xA0, 40, 9999};
    case PerformanceMode::Sustained:
    case PerformanceMode::High: return {0x80, 100, 9999};
    case PerformanceMode::Balanced: return {0x70, 1000, 0};
    case PerformanceMode::LowBalanced: return {0x60, 1000, 0};
    case PerformanceMode::HighPowerSaver: return {0x50, 1000, 0};
    case PerformanceMode::PowerSaver: return {0x40, 1000, 0};
    case PerformanceMode::LowPowerSaver: return {0x30, 1000, 0};
    default: throw UsageError(format("the HTP performance mode must be from 0 to {}", kLastPerformanceMode));
  }
}

/// Returns the id of a new client, or null. A client's vote ends with the client.
std::shared_ptr<uint32_t> create_client(const abi::Infrastructure& npu) {
  uint32_t id = 0;
  if (npu.create_client(0, 0, &id) != 0) return nullptr;
  return {new uint32_t(id), [destroy = npu.destroy_client](const uint32_t* own) {
            destroy(*own);
            delete own;
          }};
}

}  // namespace

void Backend::set_performance_mode(PerformanceMode mode) {
  constexpr const char* kRefused = "the NPU's performance mode could not be set, so it may run slower than it can";
  if (mode == PerformanceMode::NoVote) return end_vote();
  const Vote vote = vote_for(mode);
  if (!has_npu()) return;
  const abi::Infrastructure* npu = nullptr;
  if (library_.try_call(abi::kInfrastructure, &npu) != 0 || npu == nullptr || npu->kind != 0) return warn(kRefused);
  if (!power_client_) power_client_ = create_client(*npu);
  if (!power_client_) return warn(kRefused);
  const uint32_t client = *static_cast<const uint32_t*>(power_client_.get());

  const std::array corners = {vote.voltage_corner, vote.voltage_corner, vote.voltage_corner};
  const abi::Clocks clocks = {
      .client = client, .sleep_microseconds = vote.sleep_microseconds, .bus_corners = corners, .core_corners = corners};
  const abi::CallSetting latency = {abi::CallSetting::Latency, 100};
  const abi::CallSetting polling = {abi::CallSetting::Polling, vote.polling_microseconds};
  const std::array<const void*, 2> clock_list = {&clocks, nullptr};
  const std::array<const void*, 3> call_list = {&latency, &polling, nullptr};
  if (npu->set_power(client, clock_list.data()) != 0) return warn(kRefused);
  // Older chips have no polling.
  npu->set_power(client, call_list.data());
}

}  // namespace hexcast::qnn
