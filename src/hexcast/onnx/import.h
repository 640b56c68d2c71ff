#pragma once

#include "hexcast/aten/import.h"
#include "hexcast/formats/onnx/model.h"

namespace hexcast::onnx {

/// The inputs that a caller must give. One that has an initializer counts as a constant.
std::vector<ValueInfo> inputs_of(const Graph& graph);

/// The same, with all sizes that `given` fixes. Its keys are inputs or symbolic dimensions. Fails if the shapes
/// contradict the file or each other.
std::vector<ValueInfo> inputs_of(const Graph& graph, const aten::Shapes& given);

bool is_fixed(const ValueInfo& value);

/// Returns the shape of each input that is wholly fixed, by the file or by `given`.
aten::Shapes resolve_shapes(const Graph& graph, const aten::Shapes& given);

/// Fails unless that leaves no input open.
void require_fixed_shapes(const Graph& graph, const aten::Shapes& given);

/// "[batch, 3, ?, ?]"
std::string describe_shape(const ValueInfo& value);

/// A model that quantizes its activations dynamically computes each one's scale from its extremes.
enum class DynamicRounding : uint8_t { Kept, Dropped };

/// Imports a model, and adds each node that it cannot convert to `blockers`. The graph then lacks the outputs that
/// depend on such a node, or on an input whose shape is not fixed.
aten::Model import_leniently(const Model& model, const aten::Shapes& shapes, DynamicRounding rounding,
                             NodeNotes& blockers);

/// Imports a model. If some nodes cannot be converted, the error lists all of them.
aten::Model import_model(const Model& model, const aten::Shapes& shapes, DynamicRounding rounding);

/// Whether the model quantizes activations dynamically.
bool quantizes_dynamically(const Model& model);

}  // namespace hexcast::onnx
