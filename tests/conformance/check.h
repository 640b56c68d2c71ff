#pragma once

#include "case.h"
#include "hexcast/passes/npu_faults.h"

namespace hexcast::conformance {

struct Finding {
  /// What is wrong; empty if nothing is.
  std::string failure;
  bool uses_cpu = false;
};

/// Compiles the case as hexcast does, runs it on the emulator, and judges every element of its outputs.
Finding check(const Case& chosen, passes::Workarounds workarounds = {});

/// For a case that fails: the simplest that still does, and the choices of each knob with which that one fails.
std::string explain(const Case& failing, passes::Workarounds workarounds = {});

/// A case that fails without the fault's workaround, on the chips that its row names.
Case reproducer_of(passes::Fault fault);

}  // namespace hexcast::conformance
