#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/compiler/compiler.h"
#include "hexcast/formats/samples/input_list.h"
#include "hexcast/quant/scheme.h"

// What the commands share. None of it is public.

namespace hexcast::api {

qnn::Chip resolve(const ChipChoice& choice);
qnn::Settings resolve(const QnnOptions& options);
quant::Options resolve(const QuantizeSettings& settings, const ChipChoice& choice);
compiler::Options resolve(const CompileOptions& options);

/// Says at which shapes dynamic inputs are fixed.
void announce_shapes(const torch::Program& program, const InputShapes& shapes);

/// Imported at fixed shapes, simplified and legalized.
aten::Model load_for_npu(const Path& path, const InputShapes& shapes);

std::vector<formats::InputSpec> input_specs(const ir::Graph& graph);

/// Where the nodes would run, without samples. On a chip that lacks fp16, a float graph is judged as a quantized one.
compiler::Verdict check_for_chip(const ir::Graph& graph, const compiler::Options& target);

/// For a model that is already loaded.
QuantizeResult quantize(const aten::Model& model, const QuantizeOptions& options);

}  // namespace hexcast::api
