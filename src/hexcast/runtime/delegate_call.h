#pragma once

#include <deque>

#include "hexcast/formats/pte/program.h"
#include "hexcast/qnn/loaded_binary.h"

namespace hexcast::runtime {

/// One call of a context binary's graph in a method. It knows which of the method's values the graph's tensors are.
class DelegateCall {
 public:
  /// Matches tensors and arguments by ExecuTorch's rules. A tensor without an argument becomes a new value of `method`.
  DelegateCall(std::shared_ptr<qnn::LoadedBinary> binary, pte::Method& method, const pte::Indices& arguments,
               bool by_position);

  const pte::Indices& inputs() const { return inputs_; }
  const pte::Indices& outputs() const { return outputs_; }
  qnn::LoadedBinary& binary() const { return *binary_; }
  /// Returns null for a value that the graph does not use.
  const qnn::TensorSpec* tensor_for(int32_t value) const;

  /// `memory` has each value's buffer. This allocates only if the call has not met these buffers lately.
  const qnn::LoadedBinary::Call& bind(const std::vector<Bytes>& memory);

 private:
  struct Bound {
    std::vector<Bytes> inputs;
    std::vector<Bytes> outputs;
    qnn::LoadedBinary::Call call;
  };

  std::shared_ptr<qnn::LoadedBinary> binary_;
  const qnn::GraphInfo* graph_;
  pte::Indices inputs_;
  pte::Indices outputs_;
  std::deque<Bound> recent_;
};

}  // namespace hexcast::runtime
