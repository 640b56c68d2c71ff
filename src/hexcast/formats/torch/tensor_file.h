#pragma once

#include <map>

#include "hexcast/formats/torch/pickle.h"
#include "hexcast/formats/torch/record.h"
#include "hexcast/formats/torch/zip.h"

// The files of torch.save.

namespace hexcast::formats {

/// Returns all tensors of the file, including those nested in lists, tuples and dicts.
Record read_torch_record(const Bytes& file);

/// The one tensor that the file holds, by itself or inside lists, tuples and dicts.
Tensor read_torch_tensor(const Bytes& file);

/// A state dict: tensors by name, which stay in the mapped file.
std::map<std::string, Tensor> read_state_dict(const Bytes& file);

/// The inner tensors of a tensor subclass, such as a weight of torchao, each as `name`, a dot and its attribute.
std::map<std::string, Tensor> read_subclass(const Bytes& file, const std::string& name);

/// Reads a strided view of complex numbers as (real, imaginary) pairs along an extra last axis.
Tensor pairs_from_view(DType part, const Bytes& storage, const Shape& shape, const Ints& strides, int64_t offset);

/// Converts bytes that hold float8_e4m3fn or float8_e5m2 to float32.
Tensor from_float8(const Tensor& codes, int exponent_bits);

void write_torch_tensor(const Path& path, const Tensor& tensor);

/// A pickle that can hold tensors.
class TorchWriter : public PickleWriter {
 public:
  void tensor(const Tensor& value);
  ZipEntries entries() const;

 private:
  void integers(const Ints& values);

  ZipEntries storages_;
};

}  // namespace hexcast::formats
