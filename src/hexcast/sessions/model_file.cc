#include "hexcast/sessions/model_file.h"

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/torch/pt2.h"

namespace hexcast::sessions {
namespace {

formats::InputSpec spec_of(const onnx::ValueInfo& input) {
  const DType dtype = with_context("the input " + input.name, [&] { return onnx::dtype_for(input.type); });
  formats::InputSpec spec = {input.name, dtype, input.shape.value_or(Shape())};
  spec.has_any_rank = !input.shape;
  for (int64_t axis = 0; axis < std::ssize(spec.shape); ++axis) {
    if (spec.shape[axis] < 0) spec.dynamic_axes.push_back(axis);
  }
  // A photo, or a sample without its batch axis, is a batch of 1.
  if (!spec.shape.empty() && spec.shape[0] < 0) spec.shape[0] = 1;
  return spec;
}

}  // namespace

ModelFile::ModelFile(const InputFile& file) {
  if (onnx::is_onnx(file)) {
    content_ = onnx::read_model(file);
  } else {
    content_ = formats::read_pt2(file);
  }
}

std::vector<formats::InputSpec> ModelFile::inputs(const aten::Shapes& shapes) const {
  std::vector<formats::InputSpec> specs;
  if (onnx() != nullptr) {
    for (const onnx::ValueInfo& input : onnx::inputs_of(onnx()->graph, shapes)) specs.push_back(spec_of(input));
    return specs;
  }
  for (const auto& [name, meta] : aten::inputs_of(*program())) {
    specs.push_back(shapes.contains(name) ? formats::InputSpec{name, *meta.dtype, shapes.at(name)}
                                          : formats::InputSpec{name, *meta.dtype, meta.shape, meta.dynamic_axes()});
  }
  return specs;
}

aten::Shapes ModelFile::with_default_shapes(aten::Shapes shapes) const {
  for (const formats::InputSpec& input : inputs(shapes)) {
    const bool has_open_batch = input.dynamic_axes == Ints{0} && input.shape.size() > 1;
    if (onnx() != nullptr ? !has_open_batch : input.dynamic_axes.empty()) continue;
    if (onnx() != nullptr) shapes[input.name] = input.shape;
    warn(format("the NPU needs fixed shapes, so the dynamic input {} is fixed at {}{}; {} chooses another", input.name,
                to_string(input.shape), onnx() != nullptr ? "" : ", from the archive's sample inputs",
                spelled("shape")));
  }
  return shapes;
}

aten::Model ModelFile::import(const aten::Shapes& shapes, onnx::DynamicRounding rounding) const {
  return onnx() != nullptr ? onnx::import_model(*onnx(), shapes, rounding) : aten::import_program(*program(), shapes);
}

aten::Model ModelFile::import_leniently(const aten::Shapes& shapes, NodeNotes& blockers) const {
  return onnx() != nullptr ? onnx::import_leniently(*onnx(), shapes, onnx::DynamicRounding::Dropped, blockers)
                           : aten::import_leniently(*program(), shapes, blockers);
}

}  // namespace hexcast::sessions
