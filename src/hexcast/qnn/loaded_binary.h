#pragma once

#include <functional>

#include "hexcast/qnn/graph.h"

namespace hexcast::qnn {

/// What QNN measured in one call. The name ends in the unit, as in "conv@3:OpId_17 (cycles)".
struct ProfileEvent {
  std::string name;
  uint64_t value = 0;
};

struct LoadOptions {
  /// Measures each operator, which slows a call down.
  bool profile = false;
  /// If this is not 0, the binary shares one spill-fill buffer of this size with the backend's other such binaries.
  uint64_t spill_fill_bytes = 0;
};

/// A context binary that is ready to run, on the emulator or on a device.
class LoadedBinary {
 public:
  /// Runs a graph once, on the buffers that it was bound to. It must not outlive its binary.
  using Call = std::function<void()>;

  virtual ~LoadedBinary() = default;
  virtual const BinaryInfo& info() const = 0;
  /// Returns the events of the last call. There are none unless the binary was loaded with `profile`.
  virtual std::vector<ProfileEvent> last_profile() { return {}; }

  /// Fails if the binary has no graph of this name.
  const GraphInfo& graph(const std::string& name) const;
  /// The buffers are in the order of the graph's tensors, and must have their sizes.
  Call bind(const std::string& name, const std::vector<Bytes>& inputs, const std::vector<Bytes>& outputs);
  /// Runs a graph once, into new buffers.
  std::vector<Bytes> execute(const std::string& name, const std::vector<Bytes>& inputs);

 private:
  virtual Call bind_graph(size_t index, const std::vector<Bytes>& inputs, const std::vector<Bytes>& outputs) = 0;
};

}  // namespace hexcast::qnn
