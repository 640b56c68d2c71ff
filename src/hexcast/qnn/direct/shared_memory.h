#pragma once

#include "hexcast/qnn/direct/library.h"

namespace hexcast::qnn {

/// Memory that the NPU reads and writes in place. It lives as long as the process.
struct SharedMemory {
  std::byte* data;
  abi::Handle handle;
};

/// Fails where the device has no such memory.
SharedMemory share_memory(const Library& library, abi::Handle context, const abi::Tensor& tensor, size_t size);

}  // namespace hexcast::qnn
