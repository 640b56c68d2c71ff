#pragma once

#include "hexcast/aten/import.h"

namespace hexcast::aten {

/// A functional program that Python callers call as they called the imported one.
torch::Program export_program(const Model& model);

}  // namespace hexcast::aten
