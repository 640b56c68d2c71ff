#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/base/progress.h"
#include "hexcast/compiler/compiler.h"
#include "hexcast/emit/runtimes.h"
#include "hexcast/formats/samples/input_list.h"
#include "hexcast/pipeline/model.h"
#include "hexcast/sessions/model_file.h"

// What the commands share. None of it is public.

namespace hexcast::api {

qnn::Chip resolve(const ChipChoice& choice);
qnn::Settings resolve(const QnnOptions& options);

compiler::Options resolve(const CompileOptions& options);

/// The user's cache, or one that keeps nothing.
Cache cache_if(bool is_wanted);

CostEstimate estimate_of(const qnn::Costs& costs);

/// A model's file on disk, with those of its external data.
std::vector<Path> files_of(const InputFile& model);

std::vector<TensorInfo> infos_of(const std::vector<onnx::ValueInfo>& values);

/// Completes `shapes` with those that the first sample has for the model's dynamic inputs.
InputShapes with_sample_shapes(const InputFile& model, InputShapes shapes, const SampleSource& samples,
                               const Preprocessing& steps);

/// The same, but only for an ONNX model, which has no sample inputs of its own.
InputShapes onnx_shapes_from_samples(const InputFile& model, const InputShapes& shapes, const SampleSource& samples,
                                     const Preprocessing& steps);

/// Imported at fixed shapes, simplified and legalized.
pipeline::Model load_for_npu(const InputFile& file, const InputShapes& shapes);

/// The same, but if only its weights are quantized, they are floats again. So the result is quantized just if the model
/// has encodings for activations, which calibration must not replace.
pipeline::Model load_for_calibration(const InputFile& file, const InputShapes& shapes);

/// Counts the linear layers and convolutions by the bit width of their weights.
std::map<int, size_t> count_layers_by_bits(const ir::Graph& graph);

std::vector<formats::InputSpec> input_specs(const ir::Graph& graph);

/// Where the nodes would run, without samples. On a chip that lacks fp16, a float graph is judged as a quantized one.
compiler::Coverage check_for_chip(const ir::Graph& graph, const compiler::Options& target);

}  // namespace hexcast::api
