#pragma once

#include <variant>

#include "hexcast/base/sources.h"
#include "hexcast/formats/samples/batch.h"
#include "hexcast/onnx/import.h"

namespace hexcast::sessions {

/// A model that is not compiled yet, from a .pt2 or an ONNX file.
class ModelFile {
 public:
  explicit ModelFile(const InputFile& file);

  /// One of the two is null.
  const torch::Program* program() const { return std::get_if<torch::Program>(&content_); }
  const onnx::Model* onnx() const { return std::get_if<onnx::Model>(&content_); }

  /// The inputs that a sample must have, as far as `shapes` and the file fix them.
  std::vector<formats::InputSpec> inputs(const aten::Shapes& shapes = {}) const;

  /// Completes the shapes as far as the file allows, and warns of each that it chooses. A .pt2 has the shapes of its
  /// sample inputs, and an ONNX model gets a batch of 1.
  aten::Shapes with_default_shapes(aten::Shapes shapes) const;

  aten::Model import(const aten::Shapes& shapes, onnx::DynamicRounding rounding = onnx::DynamicRounding::Dropped) const;
  aten::Model import_leniently(const aten::Shapes& shapes, NodeNotes& blockers) const;

 private:
  std::variant<torch::Program, onnx::Model> content_;
};

}  // namespace hexcast::sessions
