#pragma once

#include <memory>

#include "hexcast/api/hexcast.h"
#include "hexcast/formats/torch/record.h"

namespace hexcast {

/// A model on the host engine, or a compiled one on the emulator, for tensors in memory. Its buffers last from call to
/// call.
class LoadedModel {
 public:
  /// Without a `method`, each call goes to the method whose inputs have its shapes.
  explicit LoadedModel(const InputFile& file, const QnnOptions& qnn = {}, const std::string& method = {});
  ~LoadedModel();
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  /// Takes what a file of samples may hold. A batch runs sample by sample, and its outputs are joined along their
  /// first axis. Calls from several threads run one after the other, and a forked child starts an emulator of its own.
  Tensors run(const formats::Record& inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hexcast
