#pragma once

#include "hexcast/formats/torch/record.h"

namespace hexcast::formats {

bool is_npy(const Bytes& file);

/// Reads an array in C or Fortran order, and in either byte order.
Tensor read_npy(const Bytes& file);

/// Returns the .npy file of a float32 tensor.
std::string npy_of(const Tensor& floats);

bool is_npz(const Bytes& file);
/// Arrays that `numpy.savez` got without a keyword have no name.
Record read_npz(const Bytes& file);

}  // namespace hexcast::formats
