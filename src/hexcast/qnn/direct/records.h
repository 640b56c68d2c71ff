#pragma once

#include <deque>

#include "hexcast/qnn/direct/abi.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::qnn {

/// Makes ABI records from our plain data, and owns the arrays that they point to. The plain data must outlive them.
class Records {
 public:
  abi::Tensor tensor(const TensorSpec& spec);
  /// For a tensor parameter, the caller must still create the tensor in its graph.
  abi::Parameter parameter(const Parameter& parameter, const std::string& operation_name);

 private:
  abi::Quantization quantization(const Quantization& source);

  template <class T>
  const T* keep(const std::vector<T>& items) {
    return reinterpret_cast<const T*>(
        arrays_.emplace_back(Bytes::copy_of(items.data(), items.size() * sizeof(T))).data());
  }

  std::vector<Bytes> arrays_;
  std::deque<TensorSpec> parameter_tensors_;
};

TensorSpec read_record(const abi::Tensor& tensor);

}  // namespace hexcast::qnn
