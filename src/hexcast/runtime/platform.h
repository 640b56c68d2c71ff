#pragma once

#include <memory>

#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/loaded_binary.h"

namespace hexcast::runtime {

struct KernelGraph;

/// Where a program runs: on the NPU or the emulator, in this process or in a worker.
struct Platform {
  using Loader = std::function<std::shared_ptr<qnn::LoadedBinary>(const pte::QnnDelegate&)>;

  Loader load;
  /// Returns memory for tensors, which the NPU shares if it can.
  std::function<Bytes(size_t size)> allocate = Bytes::allocate;
  /// Reads the CPU kernels that only other tools write. It may be null.
  KernelGraph (*read_foreign_kernel)(const pte::Method& method, const pte::Instruction& call) = nullptr;
};

inline qnn::Chip chip_of(const pte::QnnDelegate& delegate) {
  return qnn::make_chip(delegate.soc_model, delegate.arch, delegate.vtcm_mb);
}

/// Returns a platform on which the methods of one program share each binary that they have in common.
Platform loading_once(Platform platform);

/// Allocates one block of zeros, and returns a part of it for each size.
std::vector<Bytes> allocate_together(const std::function<Bytes(size_t)>& allocate, const std::vector<size_t>& sizes);

}  // namespace hexcast::runtime
