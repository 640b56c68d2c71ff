#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::formats {

struct Field {
  /// Its key in a dict. Those of nested dicts are joined by "_", as in torch.export. Empty in a tuple or list.
  std::string name;
  Tensor tensor;
};

/// The tensors of a tuple, a dict or an .npz, flat and in order.
using Record = std::vector<Field>;

}  // namespace hexcast::formats
