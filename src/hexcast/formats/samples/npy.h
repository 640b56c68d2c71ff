#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::formats {

bool is_npy(const Bytes& file);

/// In C or Fortran order, and either byte order.
Tensor read_npy(const Bytes& file);

}  // namespace hexcast::formats
