#pragma once

#include "hexcast/formats/torch/program.h"

namespace hexcast::aten {

/// Evaluates Python's arithmetic on sizes, such as "_operator.floordiv". Returns nothing for any other target.
std::optional<torch::Argument> compute_symbol(std::string_view target, const std::vector<torch::Argument>& numbers);

}  // namespace hexcast::aten
