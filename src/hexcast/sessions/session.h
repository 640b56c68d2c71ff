#pragma once

#include <functional>

#include "hexcast/analysis/output_traits.h"
#include "hexcast/base/sources.h"
#include "hexcast/formats/samples/batch.h"

namespace hexcast::sessions {

/// A model that is ready to run samples in order: on the host engine, on the emulator or on a device.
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
  /// How many of the outputs are the new values of inputs. Only the host engine tells that.
  virtual size_t changed_input_count() const { return 0; }
  /// The SQNR that this reaches against another right program.
  virtual double least_agreement_db() const { return 0; }
};

/// A .pt2 or an ONNX model on the host engine.
std::unique_ptr<Session> open_on_host(const InputFile& file);

/// A float graph on the host engine.
std::unique_ptr<Session> open_graph(const ir::Graph& graph);

/// The same file on the host engine, before any pass. It is slower, but can judge the passes.
std::unique_ptr<Session> open_as_imported(const InputFile& file);

}  // namespace hexcast::sessions
