#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

// A mock of Qualcomm's libraries and of the NPU's driver. The emulator has no shared memory, no clocks and no
// spill-fill buffer, and does not run on Arm. The mock shows what the runtime asks for, and not what a phone answers.

namespace hexcast::mock {

struct TensorSpec {
  std::string name;
  /// QNN's code for the dtype.
  uint32_t type;
  std::vector<uint32_t> shape;
  /// This is 0 for a tensor that is not quantized.
  float scale = 0;
};

struct Graph {
  using Buffers = std::span<void* const>;

  std::string name;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::function<void(Buffers inputs, Buffers outputs)> compute;
};

struct Npu {
  /// A context binary is just one of these names.
  std::map<std::string, std::vector<Graph>> binaries;

  /// Handles and blocks of shared memory that were not freed yet.
  std::atomic<int64_t> live_handles = 0;
  std::atomic<int64_t> registrations = 0;
  /// The bytes of tensors outside shared memory, which a real driver would copy.
  std::atomic<int64_t> unshared_bytes = 0;
  /// The contexts that started a spill-fill group, and those that joined one.
  std::atomic<int64_t> spill_fill_leaders = 0;
  std::atomic<int64_t> spill_fill_members = 0;
  /// The voltage corner of the last vote, or 0 once that vote has ended.
  std::atomic<uint32_t> corner = 0;
  bool refuses_shared_memory = false;
};

Npu& npu();

/// The blocks of shared memory that are allocated now.
std::vector<std::span<const std::byte>> shared_blocks();

}  // namespace hexcast::mock
