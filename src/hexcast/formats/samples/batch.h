#pragma once

#include "hexcast/formats/torch/record.h"

// Converts the user's tensors to the shapes and dtypes that a model takes.

namespace hexcast::formats {

/// What a model needs of one input.
struct InputSpec {
  std::string name;
  DType dtype;
  Shape shape;
  /// The axes that may have any size. For one of them, `shape` has a usual size, or else -1.
  Ints dynamic_axes = {};
  /// The input holds quantized integers, and the caller converts float samples for it.
  bool takes_reals = false;
  /// The NPU narrows int64 to int32, so larger values are refused unless only the host engine gets them.
  bool keeps_64_bits = false;
  /// An ONNX model may leave even the rank open. `shape` is then empty.
  bool has_any_rank = false;
};

/// "x, mask"
std::string names_of(const std::vector<InputSpec>& inputs);

/// Picks a tensor for each input: named ones by name, the others in order. Extras, such as a label, are dropped.
Tensors match_to_inputs(const Record& record, const std::vector<InputSpec>& inputs);

/// The inputs of one sample or of several.
class Batch {
 public:
  Batch() = default;

  /// Adds the next input. Its tensor may lack the batch axis, or hold several samples: stacked, or joined along a
  /// first axis that has size 1 in the model.
  void add(const Tensor& tensor, const InputSpec& input);

  int64_t size() const { return stacks_.empty() ? 1 : stacks_.front().shape()[0]; }
  /// Returns one sample, in the model's shapes and dtypes.
  Tensors sample(int64_t index) const;

 private:
  std::vector<InputSpec> inputs_;
  /// One tensor for each input, whose first axis indexes the samples.
  Tensors stacks_;
};

}  // namespace hexcast::formats
