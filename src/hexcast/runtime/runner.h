#pragma once

#include <map>
#include <set>

#include "hexcast/formats/profile/etdump.h"
#include "hexcast/runtime/delegate_call.h"
#include "hexcast/runtime/kernels.h"
#include "hexcast/runtime/platform.h"
#include "hexcast/runtime/port.h"

namespace hexcast::runtime {

/// How often each sample is run.
struct Repeats {
  int64_t warm_up = 0;
  int64_t iterations = 1;
};

/// Runs one method of a .pte as ExecuTorch's runtime does. Buffers keep their values between calls.
class Runner {
 public:
  /// Loads the method's binaries, and reads its CPU kernels. The delegates' payloads are not needed afterwards.
  Runner(pte::Method method, const Platform& platform);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// Ports are numbered with the inputs first. Later calls use this memory for the port.
  void bind(size_t port, Bytes memory);
  /// The memory that the port is bound to, or else the runner's own for it.
  Bytes memory_of(size_t port);
  /// Allocates the memory that is not bound, and registers it with the NPU. The first call would do that otherwise.
  void prepare();
  /// Runs the method on its ports' memory, and adds the times to `record` if that is given. Without CPU kernels, it
  /// allocates nothing.
  void run_in_place(etdump::Run* record = nullptr);
  /// Gives the method's changing buffers their first values again.
  void reset();

  // These functions copy the inputs in and the outputs out.
  void check_inputs(const Tensors& inputs) const;
  Tensors run(const Tensors& inputs, etdump::Run* record = nullptr);
  /// Adds each iteration's times to the dump. Mutable buffers end up as after a single call.
  Tensors run_repeatedly(const Tensors& inputs, Repeats repeats, etdump::Dump& dump,
                         const std::function<void()>& after_each = nullptr);

 private:
  struct PortMemory {
    int32_t value;
    /// Whether the instructions use the port's memory itself. If not, each call copies it.
    bool is_in_place;
    std::optional<Bytes> bytes = std::nullopt;
  };

  void read_instructions(const Platform& platform);
  void add_ports();
  void call_delegate(DelegateCall& call);
  void call_kernel(const KernelGraph& kernel);
  void record_instruction(int32_t index, uint64_t start, etdump::Run& record) const;

  pte::Method method_;
  std::function<Bytes(size_t)> allocate_;
  /// Both are by the instruction's index.
  std::map<size_t, DelegateCall> delegate_calls_;
  std::map<size_t, KernelGraph> kernel_calls_;
  std::set<int32_t> read_values_;
  std::set<int32_t> written_values_;
  std::set<int32_t> moved_values_;

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<PortMemory> ports_;
  bool is_prepared_ = false;
  /// The memory of the values that are neither constants nor ports.
  std::map<int32_t, Bytes> own_memory_;
  /// Where each value is now. A move instruction changes that.
  std::vector<Bytes> memory_;
};

}  // namespace hexcast::runtime
