#pragma once

#include "hexcast/runtime/kernels.h"

namespace hexcast::platforms {

/// Reads a CPU kernel that only ExecuTorch's own exporter writes. The call becomes a program of one node, so that the
/// ATen importer defines what it computes. The runtime library for apps does without this.
runtime::KernelGraph read_foreign_kernel(const pte::Method& method, const pte::Instruction& call);

}  // namespace hexcast::platforms
