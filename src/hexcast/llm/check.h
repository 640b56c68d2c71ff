#pragma once

#include "hexcast/analysis/report.h"
#include "hexcast/generate/chat.h"
#include "hexcast/llm/host.h"
#include "hexcast/llm/target.h"

namespace hexcast::llm {

/// A coarsely quantized model that still works is far within this limit: at 4 bits, its KL divergence is a few tenths.
inline constexpr double kMostDivergence = 1;

/// The SQNR of logits [positions, vocabulary], where each position counts alike. An offset that a row's logits share
/// changes no probability, so it counts neither as signal nor as noise.
double centred_sqnr_db(const Tensor& reference, const Tensor& tested);

/// Tells whether a model is broken, by its logits on a short text that calibration has not seen.
class Check {
 public:
  /// Runs the float and the quantized model on the host engine.
  Check(const Config& config, const generate::Language& language, const Weights& floats, const GraphMaker& quantized,
        std::optional<TargetResult> target);

  const generate::Tokens& tokens() const { return tokens_; }
  analysis::Report on_host() const;
  /// Judges the compiled model too. It runs one step of so many tokens, and two steps of decoding.
  analysis::Report on_emulator(generate::Decoder& compiled, int64_t prefill_tokens) const;

 private:
  generate::Tokens tokens_;
  Tensor reference_;
  Tensor quantized_;
  std::optional<TargetResult> target_;
};

}  // namespace hexcast::llm
