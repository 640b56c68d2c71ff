#pragma once

#include "hexcast/analysis/verdict.h"
#include "hexcast/base/file.h"
#include "hexcast/passes/npu_faults.h"

namespace hexcast::conformance {

/// What becomes of a model that has a fault's trigger among other layers, if the workaround is left out.
struct Planted {
  enum class Outcome : uint8_t {
    Harmless,  ///< The model is right even so.
    Repaired,
    Refused,  ///< The verdict is no pass, or the build fails.
    Missed,   ///< The verdict is a pass, and the model is wrong.
  };
  Outcome outcome;
  std::string details;
  /// Whether a node outside the trigger was blamed.
  bool blames_innocent = false;
  bool has_reproducing_case = false;
};

Planted plant(passes::Fault fault);

/// Builds a small bundle without some workaround.
analysis::Verdict plant_in_language_model(passes::Workarounds workarounds, const Path& checkpoint, const Path& bundle,
                                          const std::string& scheme);

}  // namespace hexcast::conformance
