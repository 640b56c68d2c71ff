#pragma once

#include <map>

#include "hexcast/compiler/placement.h"
#include "hexcast/formats/pte/program.h"
#include "hexcast/formats/torch/program.h"

namespace hexcast::emit {

/// Puts delegate calls and CPU kernel calls together into one ExecuTorch method.
class MethodBuilder {
 public:
  explicit MethodBuilder(const ir::Graph& graph) : graph_(graph) {}

  void add_delegate(const compiler::Segment& segment, pte::Delegate delegate);
  void add_kernels(const compiler::Segment& segment);
  /// See pte::Facts.
  const std::vector<std::string>& kernel_nodes() const { return kernel_nodes_; }

  /// The last `changed_inputs` of the user's outputs go first, as in ExecuTorch's own files. With `callers_memory`,
  /// inputs and outputs get no place in the arena, so that the caller can give buffers that the NPU shares.
  pte::Method finish(size_t changed_inputs, bool callers_memory);

 private:
  int32_t add_value(pte::Value value);
  int32_t tensor(ir::ValueId id);
  int32_t argument(const torch::Argument& source, const std::map<std::string, int32_t>& tensors);
  void add_kernel(const pte::Kernel& kernel, pte::Indices arguments);
  int32_t copy_of(ir::ValueId id);
  void add_swap(int32_t a, int32_t b);
  bool is_computed(ir::ValueId id) const;
  void plan_memory(const pte::Indices& state, bool callers_memory);

  const ir::Graph& graph_;
  pte::Method method_ = {"forward"};
  std::map<ir::ValueId, int32_t> tensors_;
  std::vector<std::string> kernel_nodes_;
};

}  // namespace hexcast::emit
