#pragma once

#include <memory>

#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/direct/library.h"
#include "hexcast/qnn/direct/shared_memory.h"
#include "hexcast/qnn/loaded_binary.h"
#include "hexcast/qnn/performance_mode.h"

namespace hexcast::qnn {

/// Qualcomm's libraries inside this process. What a backend loads or allocates may outlive it.
class Backend {
 public:
  enum class Use : uint8_t {
    /// Works for the given chip, whatever the machine has, and logs the compiler's figures. The validator's target is
    /// process-wide, so a process may have only one such backend.
    Compile,
    /// Runs on the machine's NPU, or else emulates the given chip. It logs only errors.
    Run,
  };

  Backend(const Path& folder, Chip chip, Use use, bool is_verbose = false);

  /// Whether binaries run on a real NPU, and not on the emulator.
  bool has_npu() const { return shared_memory_ != nullptr; }

  /// Returns, for each operation, why the validator refuses it, or an empty string if it is accepted.
  std::vector<std::string> validate(const Graph& graph) const;

  void begin_binary(bool share_weights);
  /// Releases the graph once the compiler has copied it.
  Costs add_graph(Graph graph) const;
  Bytes finish_binary() const;

  /// The binary's bytes are not needed afterwards.
  std::unique_ptr<LoadedBinary> load(const Bytes& binary, LoadOptions options);
  /// Returns memory that the NPU reads and writes in place, or else ordinary memory.
  Bytes allocate(size_t size) const;
  /// The vote holds until the next one, or until the backend ends. Warns if the NPU does not accept it.
  void set_performance_mode(PerformanceMode mode);
  void end_vote() noexcept { power_client_.reset(); }

 private:
  Path folder_;
  Chip chip_;
  Library library_;
  /// Null without an NPU.
  std::shared_ptr<SharedMemory> shared_memory_;
  Owned backend_;
  Owned device_;
  Owned power_client_;
  /// The first context of those that share a spill-fill buffer.
  Owned spill_fill_leader_;
  abi::Handle compiled_context_ = nullptr;
};

BinaryInfo describe_binary(const Path& folder, const Bytes& binary);

}  // namespace hexcast::qnn
