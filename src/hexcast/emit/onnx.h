#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/formats/onnx/model.h"
#include "hexcast/formats/pte/program.h"

// ONNX Runtime's QNN provider loads a context binary from a node of the type EPContext.

namespace hexcast::emit {

/// Returns the name of the file beside the model that holds a binary, or nothing if the model itself is to hold it.
using PlaceBinary = std::function<std::optional<std::string>(const Bytes& binary)>;

/// One method as an ONNX model: an EPContext node for each segment on the NPU, and standard ops between them.
onnx::Model to_onnx(const compiler::CompiledModule& module, size_t method, const compiler::Options& options,
                    const PlaceBinary& place);

/// An ONNX model around a ready context binary with one graph.
onnx::Model wrap_in_onnx(const Bytes& binary, const qnn::BinaryInfo& info, const compiler::Options& options,
                         const PlaceBinary& place);

/// Fails unless a tensor has the dtype and the shape of a binary's input or output. ONNX Runtime checks only its size.
void require_fit(const qnn::TensorSpec& port, DType dtype, const Shape& shape);

/// How the binaries of a compiled ONNX model are found.
struct BinarySource {
  /// Reads the file of this name beside the model.
  std::function<Bytes(const std::string& name)> read;
  std::function<qnn::BinaryInfo(const Bytes& binary)> describe;
};

/// Reads a compiled ONNX model, hexcast's or another tool's, as a program that hexcast's runtime runs.
pte::Program to_program(onnx::Model model, const BinarySource& binaries);

/// The program on which a compiled module is checked. For the format "onnx", it is read back from the ONNX model.
pte::Program program_to_check(const compiler::CompiledModule& module, const compiler::Options& options);

}  // namespace hexcast::emit
