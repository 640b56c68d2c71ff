#pragma once

#include "hexcast/api/common.h"

namespace hexcast::api {

/// A model file that is ready to run samples, in order.
class Session {
 public:
  virtual ~Session() = default;

  virtual std::vector<formats::InputSpec> inputs() const = 0;
  /// The model's outputs, then the new values of the inputs that it changes.
  virtual Tensors run(const Tensors& sample) = 0;
  /// "host engine" or "emulator"
  virtual std::string place() const = 0;
  /// Those of passes::label_output_parts, at the shapes of the last run. A .pte does not know them.
  virtual Tensors output_parts() const { return {}; }
};

/// A .pt2 runs on the host engine, a .pte on the emulator.
std::unique_ptr<Session> open_session(const Path& path, const QnnOptions& qnn);

/// `forward`, or else the first method that computes something.
const pte::Method& main_method(const pte::Program& program);

}  // namespace hexcast::api
