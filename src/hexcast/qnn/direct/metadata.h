#pragma once

#include "hexcast/base/file.h"
#include "hexcast/qnn/direct/abi.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::qnn {

/// What a context binary says of itself. It points neither into the binary nor into Qualcomm's memory.
struct Metadata {
  /// A graph's tensors with their ids. The names and the sizes in these records are null.
  struct Records {
    std::vector<abi::Tensor> inputs;
    std::vector<abi::Tensor> outputs;
  };

  BinaryInfo info;
  std::vector<Records> records;
  bool shares_weights = false;
};

Metadata read_metadata(const Path& folder, const Bytes& binary);

}  // namespace hexcast::qnn
