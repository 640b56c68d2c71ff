#pragma once

#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/config.h"

// A checkpoint's tensors by their roles, as they were trained.

namespace hexcast::llm {

/// Returns a name as the checkpoint has it, with or without the layout's prefix.
std::string stored_name(const Checkpoint& checkpoint, const Layout& layout, const std::string& name);
/// Returns the name of the tensor that holds a weight, perhaps with others.
std::string stored_name(const Checkpoint& checkpoint, const Config& config, const WeightId& id);

/// Returns a float32 copy in the shape of `Config::shape_of`, or nothing for a bias that the checkpoint lacks.
std::optional<Tensor> read_weight(const Checkpoint& checkpoint, const Config& config, const WeightId& id);

/// Fails unless the checkpoint has the tensors that the configuration implies, and no others.
void check_tensors(const Checkpoint& checkpoint, const Config& config);

}  // namespace hexcast::llm
