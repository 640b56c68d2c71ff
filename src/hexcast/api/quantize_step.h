#pragma once

#include "hexcast/api/checks.h"
#include "hexcast/api/saving.h"
#include "hexcast/pipeline/quantizer.h"

namespace hexcast::api {

/// The step that `quantize` and `build` share: it runs the quantizer as the options ask, and stages its result.
class QuantizeStep {
 public:
  /// It fails if the recipe's rules do not suit the model. `shared` is null unless the model is one of several methods.
  QuantizeStep(const pipeline::Model& model, QuantizeOptions options, Plan plan, const SampleLists& lists,
               OutputFolder& folder, FileNames names, quant::SharedWeights* shared = nullptr);

  /// It can be called once. It stages the recipe too, if there was a search or a repair.
  std::pair<QuantizeResult, pipeline::Quantized> run(const pipeline::Checker& checker,
                                                     const pipeline::Quantizer::Check& check);

  /// Runs the quantizer, and checks its result on the host engine alone. The cache may have both.
  QuantizeResult run_on_host(const std::function<pipeline::Checker()>& make_checker,
                             const std::optional<Digest>& check_digest);

 private:
  Digest key() const;
  std::optional<QuantizeResult> restore(const Digest& check_key);
  QuantizeResult save(const pipeline::Quantized& quantized);

  QuantizeOptions options_;
  Plan plan_;
  OutputFolder& folder_;
  FileNames names_;
  Path staged_;
  bool is_as_given_;
  Provenance provenance_;
  size_t sample_count_;
  quant::Memo memo_;
  std::optional<pipeline::Quantizer> quantizer_;
};

}  // namespace hexcast::api
