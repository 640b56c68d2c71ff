#pragma once

#include "hexcast/api/language_model.h"
#include "hexcast/device/device.h"
#include "hexcast/generate/answer.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast::api {

/// A language model's .pte on a device.
class DeviceDecoder {
 public:
  struct Sampling {
    double temperature;
    double top_p;
    uint64_t seed;
    bool speculate = false;
    /// A draft model's .pte, or empty.
    Path draft = {};
  };

  DeviceDecoder(device::Device& device, const Path& pte, const generate::Language& language, const QnnOptions& qnn);

  int64_t capacity() const { return facts_.context; }
  /// As generate::Generator. The first call starts hexcast-run, which keeps the model loaded and the first call's
  /// images, sampling and stop tokens. ExecuTorch's runner starts anew for each call.
  generate::Continuation write(const generate::Prompt& prompt, const generate::GenerationOptions& generation,
                               const Sampling& sampling);
  Tensor logits_of(const generate::Tokens& prompt, const generate::Tokens& further) const;

 private:
  void start_runner(const generate::Prompt& prompt, const generate::GenerationOptions& generation,
                    const Sampling& sampling);
  generate::Continuation write_with_executorch(const generate::Tokens& prompt,
                                               const generate::GenerationOptions& generation) const;
  device::TextJob job_for(const generate::Tokens& prompt, int64_t most_tokens) const;
  void accept(generate::Token token, const generate::GenerationOptions& generation, generate::Tokens& tokens) const;
  Tensor read_logits(const Bytes& file, int64_t first, int64_t rows) const;

  device::Device& device_;
  Path pte_;
  const generate::Language& language_;
  pte::Program program_;
  generate::DecoderFacts facts_;
  std::unique_ptr<device::ChatRunner> runner_;
};

}  // namespace hexcast::api
