#pragma once

#include "hexcast/api/saving.h"

// A compiled module as files for ONNX Runtime, or for QNN itself.

namespace hexcast::api {

/// Stages the files of the options' format, which is "onnx" or "bin". Their names follow from `names`, but with several
/// methods, each ONNX model is named after its method. Returns a result for each method, with the size of all files.
std::vector<CompileResult> save_in_format(const compiler::CompiledModule& module, const compiler::Options& options,
                                          const Provenance& provenance, const FileNames& names,
                                          const std::vector<Path>& made_from, OutputFolder& folder);

/// Stages an ONNX model around a ready context binary.
CompileResult save_wrapped_in_onnx(const Bytes& binary, const qnn::BinaryInfo& info, const compiler::Options& options,
                                   const FileNames& names, const std::vector<Path>& made_from, OutputFolder& folder);

}  // namespace hexcast::api
