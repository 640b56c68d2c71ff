#pragma once

#include "hexcast/analysis/output_traits.h"
#include "hexcast/api/common.h"
#include "hexcast/device/device.h"

namespace hexcast::api {

/// A model file that is ready to run samples, in order.
class Session {
 public:
  virtual ~Session() = default;

  virtual std::vector<formats::InputSpec> inputs() const = 0;
  /// Comes first, with the samples that `run` will get, so that a device can take them all at once.
  virtual void expect(size_t /*count*/, const std::function<Tensors(size_t)>& /*read*/) {}
  /// The model's outputs, then the new values of the inputs that it changes.
  virtual Tensors run(const Tensors& sample) = 0;
  /// "host engine", "emulator", or that of a device.
  virtual std::string place() const = 0;
  /// At the shapes of the last run. A .pte does not know them.
  virtual std::vector<analysis::OutputTraits> output_traits() const { return {}; }
  /// The SQNR that this reaches against another right program.
  virtual double least_agreement_db() const { return 0; }
};

/// Null if none is named.
std::unique_ptr<device::Device> connect(const DeviceOptions& device, const QnnOptions& qnn);

/// For a language model's bundle, its .pte; else the path itself.
Path model_file(const Path& path);

bool is_program(const Path& path);

/// A .pt2 runs on the host engine. A .pte runs on the device, or on the emulator if that is null.
std::unique_ptr<Session> open_session(const Path& path, const QnnOptions& qnn, device::Device* device);

/// A .pt2 on the host engine, before any pass. It is slower, but can judge the passes.
std::unique_ptr<Session> open_as_imported(const Path& path);

/// `forward`, or else the first method that computes something.
const pte::Method& main_method(const pte::Program& program);

}  // namespace hexcast::api
