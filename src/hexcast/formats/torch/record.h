#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::formats {

struct Field {
  /// The tensor's key in a dict; empty in a tuple or list. Nested keys are joined by "_", as in torch.export.
  std::string name;
  Tensor tensor;
};

/// The tensors of a tuple, a dict or an .npz, flat and in order.
using Record = std::vector<Field>;

}  // namespace hexcast::formats
