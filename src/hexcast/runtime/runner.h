#pragma once

#include <functional>
#include <map>
#include <memory>

#include "hexcast/formats/profile/etdump.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::runtime {

/// Loads a delegate's context binary, on the emulator or on a device.
using Loader = std::function<std::unique_ptr<qnn::LoadedBinary>(const pte::QnnDelegate&)>;

inline qnn::Chip chip_of(const pte::QnnDelegate& delegate) {
  return qnn::make_chip(delegate.soc_model, delegate.arch, delegate.vtcm_mb);
}

/// An input or output of a method.
struct Port {
  DType dtype;
  Shape shape;
  /// The scale and zero point, if the port holds quantized integers.
  qnn::Quantization quantization;
};

/// How often each sample is run.
struct Repeats {
  int64_t warm_up = 0;
  int64_t iterations = 1;
};

/// Runs one method of a .pte as ExecuTorch's runtime does. Buffers keep their values between calls.
class Runner {
 public:
  Runner(pte::Method method, const Loader& load);

  std::vector<Port> inputs() const { return ports(method_.inputs); }
  std::vector<Port> outputs() const { return ports(method_.outputs); }

  void check_inputs(const Tensors& inputs) const;
  /// Runs the method once, and adds the times to `record` if that is given.
  Tensors run(const Tensors& inputs, etdump::Run* record = nullptr);
  /// Adds each iteration's times to the dump. Mutable buffers end up as after a single call.
  Tensors run_repeatedly(const Tensors& inputs, Repeats repeats, etdump::Dump& dump,
                         const std::function<void()>& after_each = nullptr);

 private:
  /// Maps the inputs and outputs of a context binary's graph to the method's values.
  struct Binding {
    qnn::LoadedBinary* binary;
    pte::Indices inputs;
    pte::Indices outputs;
  };

  Binding bind(const pte::Instruction& call, bool by_position);
  void call_delegate(const Binding& binding);
  void record_instruction(int32_t index, uint64_t start, etdump::Run& record) const;
  std::vector<Port> ports(const pte::Indices& indices) const;

  pte::Method method_;
  std::vector<std::unique_ptr<qnn::LoadedBinary>> binaries_;
  /// The binding of each delegate call, by instruction index.
  std::map<size_t, Binding> bindings_;
  /// The current tensors, by value index.
  Tensors tensors_;
  std::map<int32_t, qnn::Quantization> quantizations_;
};

/// Computes one CPU kernel call with the IR's reference evaluation, and stores its results in `tensors`.
void call_kernel(const pte::Method& method, const pte::Instruction& call, Tensors& tensors);

}  // namespace hexcast::runtime
