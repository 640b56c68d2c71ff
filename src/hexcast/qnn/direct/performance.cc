// The clocks and latencies are those that ExecuTorch and ONNX Runtime both vote for.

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
    case PerformanceMode::LowBalanced: return {0x60, 1000, 0};
    default:
      throw UsageError("the HTP's performance mode must be 0 (no vote), 1 or 3 (high), 2 (burst) or 7 (balanced)");
  }
}

}  // namespace

void Backend::set_performance_mode(PerformanceMode mode) const {
  if (mode == PerformanceMode::Default) return;
  const Vote vote = vote_for(mode);
  const abi::Infrastructure* npu = nullptr;
  uint32_t client = 0;
  bool is_set = library_.try_call(abi::kInfrastructure, &npu) == 0 && npu != nullptr && npu->kind == 0 &&
                npu->create_client(0, 0, &client) == 0;

  const std::array corners = {vote.voltage_corner, vote.voltage_corner, vote.voltage_corner};
  const abi::Clocks clocks = {
      .client = client, .sleep_microseconds = vote.sleep_microseconds, .bus_corners = corners, .core_corners = corners};
  const abi::CallSetting latency = {abi::CallSetting::Latency, 100};
  const abi::CallSetting polling = {abi::CallSetting::Polling, vote.polling_microseconds};
  const std::array<const void*, 2> clock_list = {&clocks, nullptr};
  const std::array<const void*, 3> call_list = {&latency, &polling, nullptr};
  is_set = is_set && npu->set_power(client, clock_list.data()) == 0;
  if (!is_set) return warn("the NPU's performance mode could not be set, so it may run slower than it can");
  // Older chips have no polling.
  npu->set_power(client, call_list.data());
}

}  // namespace hexcast::qnn
