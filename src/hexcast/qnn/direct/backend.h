#pragma once

#include <memory>

#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/direct/library.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::qnn {

/// The values are ExecuTorch's numbers for the HTP performance modes.
enum class PerformanceMode : uint8_t { Default = 0, Sustained = 1, Burst = 2, High = 3, LowBalanced = 7 };

/// Whether the libraries drive a real NPU, and not the emulator.
#ifdef __x86_64__
inline constexpr bool kIsOnDevice = false;
#else
inline constexpr bool kIsOnDevice = true;
#endif

/// Qualcomm's libraries inside this process. The validator's target is process-wide, so make only one Backend.
class Backend {
 public:
  Backend(const Path& folder, Chip chip);

  /// Returns, for each operation, why the validator refuses it, or an empty string if it is accepted.
  std::vector<std::string> validate(const Graph& graph) const;

  void begin_binary(bool share_weights);
  /// Releases the graph once the compiler has copied it.
  Costs add_graph(Graph graph) const;
  Bytes finish_binary() const;

  std::unique_ptr<LoadedBinary> load(const Bytes& binary, LoadOptions options) const;
  /// Warns if the NPU does not accept the mode.
  void set_performance_mode(PerformanceMode mode) const;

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
