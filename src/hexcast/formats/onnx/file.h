#pragma once

#include <functional>

#include "hexcast/base/sources.h"
#include "hexcast/formats/onnx/model.h"

namespace hexcast::onnx {

/// The op type of a node that holds a context binary.
inline constexpr const char* kContextOp = "EPContext";

/// Goes by the file's name or its first byte.
bool is_onnx(const InputFile& file);
/// Whether the file is an ONNX model around context binaries.
bool is_compiled(const InputFile& file);

/// External data stays in its mapped files. Every constant of a known type has the bytes that its shape needs.
Model read_model(const InputFile& file);

/// The files that hold the external data of an ONNX model. Any other file has none.
std::vector<Path> external_files(const InputFile& file);

/// Resolves a path that a model names. Fails if that path leaves the model's folder, by a link too.
Path file_beside(const InputFile& model, const std::string& name);

/// If the initializers are too large for one protobuf message, they go into the file that `data_file` returns.
void write_model(const Path& path, const Model& model, const std::function<Path()>& data_file);

}  // namespace hexcast::onnx
