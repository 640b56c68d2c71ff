#pragma once

#include "hexcast/aten/import.h"

namespace hexcast::aten {

/// Returns a functional program that Python code calls in the same way as the imported program.
torch::Program export_program(const Model& model);

}  // namespace hexcast::aten
