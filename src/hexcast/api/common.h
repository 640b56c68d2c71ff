#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/base/progress.h"
#include "hexcast/compiler/compiler.h"
#include "hexcast/emit/executorch.h"
#include "hexcast/formats/samples/input_list.h"
#include "hexcast/pipeline/model.h"

// What the commands share. None of it is public.

namespace hexcast::api {

qnn::Chip resolve(const ChipChoice& choice);
qnn::Settings resolve(const QnnOptions& options);

compiler::Options resolve(const CompileOptions& options);

/// The user's cache, or one that keeps nothing.
Cache cache_if(bool is_wanted);

CostEstimate estimate_of(const qnn::Costs& costs);

/// Says at which shapes the dynamic inputs are fixed that `shapes` leaves out.
void announce_shapes(const torch::Program& program, const InputShapes& shapes);

/// Imported at fixed shapes, simplified and legalized.
pipeline::Model load_for_npu(const InputFile& file, const InputShapes& shapes);

/// The same, but if only its weights are quantized, they are floats again. So the result is quantized just if the model
/// has encodings for activations, which calibration must not replace.
pipeline::Model load_for_calibration(const InputFile& file, const InputShapes& shapes);

std::vector<formats::InputSpec> input_specs(const ir::Graph& graph);

/// Where the nodes would run, without samples. On a chip that lacks fp16, a float graph is judged as a quantized one.
compiler::Coverage check_for_chip(const ir::Graph& graph, const compiler::Options& target);

}  // namespace hexcast::api
