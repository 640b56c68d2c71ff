#pragma once

#include "hexcast/api/language_model.h"
#include "hexcast/device/device.h"
#include "hexcast/generate/answer.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast::api {

/// A language model's .pte on a device. Each call starts a runner there, which loads the model anew.
class DeviceDecoder {
 public:
  struct Sampling {
    double temperature;
    double top_p;
    uint64_t seed;
  };

  DeviceDecoder(device::Device& device, const Path& pte, const generate::Language& language, const QnnOptions& qnn);

  int64_t capacity() const { return facts_.context; }
  /// As generate::continue_prompt and generate::logits_of.
  generate::Continuation write(const generate::Tokens& prompt, const generate::GenerationOptions& generation,
                               Sampling sampling) const;
  Tensor logits_of(const generate::Tokens& prompt, const generate::Tokens& further) const;

 private:
  device::TextJob job_for(const generate::Tokens& prompt, int64_t most_tokens) const;
  Tensor read_logits(const Bytes& file, int64_t first, int64_t rows) const;

  device::Device& device_;
  Path pte_;
  const generate::Language& language_;
  pte::Program program_;
  generate::DecoderFacts facts_;
};

}  // namespace hexcast::api
