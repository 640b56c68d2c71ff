#pragma once

#include <memory>

#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/direct/library.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::qnn {

/// Qualcomm's libraries inside this process. The validator's target is process-wide, so make only one.
class Backend {
 public:
  Backend(const Path& folder, Chip chip);

  /// For each operation, why the validator refuses it; empty if it does not.
  std::vector<std::string> validate(const Graph& graph) const;

  void begin_binary(bool share_weights);
  /// Releases the graph once the compiler has copied it.
  Costs add_graph(Graph graph) const;
  Bytes finish_binary() const;

  std::unique_ptr<LoadedBinary> load(const Bytes& binary) const;

 private:
  Path folder_;
  Chip chip_;
  Library library_;
  abi::Handle backend_ = nullptr;
  abi::Handle device_ = nullptr;
  abi::Handle context_ = nullptr;
};

BinaryInfo describe_binary(const Path& folder, const Bytes& binary);

}  // namespace hexcast::qnn
