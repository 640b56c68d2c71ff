#pragma once

#include "case.h"
#include "hexcast/passes/npu_faults.h"
#include "hexcast/qnn/chips.h"

namespace hexcast::conformance {

struct Finding {
  /// What is wrong; empty if nothing is.
  std::string failure;
  bool uses_cpu = false;
  /// The first output that is wrong, and its wrong elements.
  size_t output = 0;
  Ints wrong = {};
};

qnn::Chip chip_of(const Case& chosen);

/// The graph as it is compiled, and its inputs.
std::pair<ir::Graph, Tensors> prepare(const Case& chosen, passes::Workarounds workarounds);

/// Compiles the case as hexcast does, runs it on the emulator, and judges every element of its outputs.
Finding check(const Case& chosen, passes::Workarounds workarounds = {});

/// For a case that fails: the simplest that still does, and the choices of each knob with which that one fails.
std::string explain(const Case& failing, passes::Workarounds workarounds = {});

/// A case that fails without the fault's workaround, on the chips that its row names.
Case reproducer_of(passes::Fault fault);

}  // namespace hexcast::conformance
