#pragma once

#include "hexcast/aten/plain_model.h"
#include "hexcast/compiler/compiler.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::test {

/// Calibrated on one sample, and then taken through a .pt2's form and back.
ir::Graph quantized(const ir::Graph& graph, const Tensors& sample, const quant::Options& options);

struct Emulated {
  Tensors outputs;
  compiler::Coverage coverage;
};

/// Compiles with Qualcomm's compiler, and runs on its emulator.
Emulated emulate(const ir::Graph& graph, const Tensors& sample, const std::string& chip = "SM8750",
                 passes::Workarounds workarounds = {});

}  // namespace hexcast::test
