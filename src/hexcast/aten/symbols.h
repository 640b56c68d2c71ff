#pragma once

#include "hexcast/formats/torch/program.h"

namespace hexcast::aten {

/// Python's arithmetic on sizes, such as "_operator.floordiv". Empty if the target is no such function.
std::optional<torch::Argument> compute_symbol(std::string_view target, const std::vector<torch::Argument>& numbers);

}  // namespace hexcast::aten
