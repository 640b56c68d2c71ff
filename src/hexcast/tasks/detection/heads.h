#pragma once

#include <optional>

#include "hexcast/base/object.h"
#include "hexcast/tasks/detection/head_kind.h"

namespace hexcast::tasks {

/// Decodes a detector's outputs into its objects.
class Head {
 public:
  /// For the name "auto", the float model's outputs for one image tell the head. Fails if they do not, or if they do
  /// not suit the named one. The size is that of the model's input.
  Head(const std::string& name, const Tensors& outputs, int64_t height, int64_t width);

  std::string name() const { return std::string(name_of(kind_)); }
  /// This is empty if the outputs hold class numbers, and not a score for each class.
  std::optional<int64_t> class_count() const { return class_count_; }

  /// Returns the objects in the pixels of the model's input, the highest score first. A category is the model's class.
  Objects decode(const Tensors& outputs) const;

 private:
  /// Finds the outputs' roles. Returns false if the outputs do not suit the head.
  bool find_outputs(const Tensors& outputs);

  HeadKind kind_ = {};
  int64_t height_;
  int64_t width_;
  std::optional<int64_t> class_count_;
  /// The positions of the outputs that hold the boxes, the scores and the classes, where the head has such outputs.
  size_t boxes_ = 0;
  size_t scores_ = 0;
  size_t classes_ = 0;
};

}  // namespace hexcast::tasks
