#pragma once

#include "hexcast/base/temporary_folder.h"
#include "hexcast/device/device.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/runtime/runner.h"
#include "hexcast/sessions/session.h"

namespace hexcast::sessions {

/// The QNN release that compiled a delegate. Only our own files record it.
std::string sdk_version_of(const pte::Program& program, const pte::QnnDelegate& delegate, const qnn::Settings& qnn);

/// What a .pte asks of a device.
device::Needs needs_of(const Path& path, const pte::Program& program, const qnn::Settings& qnn);

struct RunSettings {
  /// If empty, the main one.
  std::string method = {};
  runtime::Repeats repeats = {};
  bool profile = false;
  /// If this is not 0, the samples get so many timed calls in all, and `repeats.iterations` follows from their number.
  int64_t total_calls = 0;
};

/// One method of a .pte, on a device or else on the emulator. Where another tool's file has quantized inputs and
/// outputs, they are floats to our caller all the same.
class ProgramSession : public Session {
 public:
  /// The device may be null.
  ProgramSession(const Path& path, const pte::Program& program, const qnn::Settings& qnn, device::Device* device,
                 RunSettings settings);

  std::vector<formats::InputSpec> inputs() const override;
  void expect(size_t count, const std::function<Tensors(size_t)>& read) override;
  Tensors run(const Tensors& sample) override;
  std::string place() const override { return device_ != nullptr ? device_->place() : qnn::kHostPlace; }

  /// Whether a call's outputs depend on the calls before it.
  bool has_buffers() const { return has_buffers_; }
  /// The times of all calls so far.
  const etdump::Dump& dump() const { return dump_; }
  /// For a runner that tells no more than that.
  double mean_milliseconds() const { return from_device_.mean_milliseconds; }

 private:
  Tensors encode(Tensors sample) const;
  Tensors decode(Tensors outputs) const;
  Tensors next_from_device();

  Path path_;
  pte::Facts facts_;
  device::Device* device_;
  RunSettings settings_;
  size_t method_index_;
  bool has_buffers_;
  /// With a device, it only describes the inputs and outputs.
  runtime::Runner runner_;
  etdump::Dump dump_;
  std::optional<TemporaryFolder> pulled_;
  device::SampleResults from_device_;
  size_t next_sample_ = 0;
};

}  // namespace hexcast::sessions
