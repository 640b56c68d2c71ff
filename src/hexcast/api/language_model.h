#pragma once

#include "hexcast/api/llm.h"
#include "hexcast/device/device.h"
#include "hexcast/drivers/text_to_text.h"
#include "hexcast/llm/bundle.h"
#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/host.h"

namespace hexcast::api {

/// What `llm run` and `llm eval` work on: a bundle, a .pte by itself, or a checkpoint by itself.
class LanguageModel {
 public:
  /// Without `needs_build`, a checkpoint is taken as it is. `float_model` replaces the checkpoint as the float model.
  LanguageModel(const LlmChoice& choice, bool needs_build, const std::string& float_model = {});
  LanguageModel(const LanguageModel&) = delete;
  LanguageModel& operator=(const LanguageModel&) = delete;

  const std::optional<LlmBuildResult>& built() const { return built_; }
  const std::optional<llm::Bundle>& bundle() const { return bundle_; }
  /// A bundle of a model with an encoder has no `bundle()`, which describes a decoder alone.
  bool is_bundle() const { return bundle_ || !text_to_text_bundle_.empty(); }
  bool has_encoder();
  const Path& pte() const { return pte_; }
  /// Null if none is named.
  device::Device* device() const { return device_.get(); }
  int64_t prefill_tokens() const;
  /// In ascending order.
  Ints contexts() const { return bundle_ ? bundle_->methods.contexts : Ints{context_}; }
  int64_t vocabulary();

  /// A hub name, or the last part of a path.
  std::string float_name();

  generate::Language language();
  const llm::Config& config();
  llm::GraphMaker floats();
  /// Null without a bundle.
  llm::GraphMaker quantized();
  ir::Graph float_vision_encoder();
  /// Compares each block of a bundle's quantized model with the float model's.
  std::vector<analysis::Layer> probe_blocks(const generate::Tokens& tokens);
  /// A binary that shares weights does not load on x86. With `needs_prefill`, one without that method will not do
  /// either.
  bool needs_twin(bool needs_prefill) const;
  /// The .pte, or else a twin that is compiled from the same quantized model, with weights for each method. A twin for
  /// a known number of tokens has only the shortest context that holds them.
  generate::Programs emulated_programs(bool needs_prefill, int64_t token_count = 0);
  /// A decoder that runs `emulated_programs` on the emulator.
  generate::Decoder compiled(bool needs_prefill, int64_t token_count = 0);

  /// A model with an encoder, as "float", on the "host" engine or on the "emulator".
  drivers::TextToText text_to_text(const std::string& place);

 private:
  const quant::QuantizedNodes& nodes();
  const llm::Checkpoint& checkpoint();
  llm::Checkpoint open_recorded_checkpoint() const;
  llm::Checkpoint open_chosen_checkpoint() const;

  LlmBuildOptions options_;
  std::unique_ptr<device::Device> device_;
  std::optional<LlmBuildResult> built_;
  std::optional<llm::Bundle> bundle_;
  Path text_to_text_bundle_;
  Path pte_;
  int64_t context_;
  std::string float_model_;
  std::optional<llm::Checkpoint> checkpoint_;
  std::optional<llm::Config> config_;
  std::optional<quant::QuantizedNodes> nodes_;
};

}  // namespace hexcast::api
