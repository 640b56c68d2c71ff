#pragma once

#include "hexcast/base/bytes.h"

namespace hexcast::kernels {

/// Working memory that only grows. A kernel keeps one in a `thread_local`, so all layers share it.
class Scratch {
 public:
  float* floats(int64_t count) {
    if (bytes_.size() < count * sizeof(float)) bytes_ = Bytes::allocate(count * sizeof(float));
    return reinterpret_cast<float*>(bytes_.mutable_data());
  }

 private:
  Bytes bytes_;
};

}  // namespace hexcast::kernels
