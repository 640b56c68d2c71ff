#pragma once

#include "hexcast/pipeline/source_lines.h"
#include "hexcast/pipeline/steps.h"
#include "hexcast/search/search.h"

namespace hexcast::pipeline {

/// What the search for a target found.
struct SearchSummary {
  /// On the host engine, over so many measured samples.
  search::Judgement judgement;
  size_t sample_count = 0;
  /// How many layers have each scheme, and how many conversions lie between unlike ones.
  std::map<std::string, size_t> layers = {};
  size_t conversion_count = 0;
  /// If the target is out of reach: the layers in the way, the worst first.
  std::vector<analysis::Layer> obstacles = {};
  /// The estimated effects of the layers on the outputs, for one hard sample.
  std::vector<analysis::Layer> effects = {};
};

/// What the search aims at, beside the checker's requirement.
struct Aim {
  /// The chip whose predicted latency counts.
  qnn::Chip chip;
  /// On the host engine, the search clears the target by at least so many dB.
  double spare_db = 0;
  /// With this, the search takes the most accurate model within that time.
  std::optional<double> latency_ms = std::nullopt;
  bool wants_frontier = false;
};

/// A quantized model in the form of its .pt2, with its check.
struct Quantized {
  torch::Program program;
  /// It gives the same model again, with its repairs.
  quant::Recipe recipe;
  Built built;
  std::optional<SearchSummary> search = std::nullopt;
  /// The models of the frontier, if it was asked for. They have no `program`.
  std::vector<Quantized> frontier = {};

  /// The model must have been compiled.
  const Latency& latency() const { return built.compiled->module.methods.at(0).prediction.latency; }
  bool has_passed() const { return built.checked.report.verdict->has_passed(); }
  /// On the host engine.
  double sqnr_db() const { return built.checked.report.find("float_vs_quantized")->sqnr_db(); }
};

/// Calibrates and quantizes a model, and has it checked. One of `run`, `adopt` and `search` can be called, once.
class Quantizer {
 public:
  /// Gets the model as it is imported again from its exported program, and the repairs that are known.
  using Check = std::function<Built(const aten::Model&, const std::vector<quant::Repair>&)>;

  /// It fails if the recipe's rules do not suit the model. `scratch` is a folder for temporary files.
  Quantizer(const Model& model, quant::Recipe recipe, quant::Samples samples, quant::Memo memo, Path scratch);

  const quant::Recipe& recipe() const { return recipe_; }

  /// Follows the recipe. A model that has its own encodings keeps them.
  Quantized run(const Check& check);
  /// Like `run`, for the program that an earlier `run` gave.
  Quantized adopt(torch::Program program, const Check& check);
  /// Searches for the fastest model that meets the checker's requirement. While the check misses a target that the
  /// search had met, the search aims higher. For a latency or a frontier, the check must compile the model.
  Quantized search(const Checker& checker, const Check& check, const Aim& aim);

 private:
  std::unique_ptr<search::Space> calibrate();
  quant::Choices fixed_choices(const search::Space& space) const;
  torch::Program exported(const ir::Graph& graph) const;
  Quantized checked(torch::Program program, quant::Recipe recipe, const Check& check) const;

  /// It gives up its graph once that is calibrated.
  aten::Model model_;
  SourceLines source_lines_;
  quant::Recipe recipe_;
  quant::Samples samples_;
  quant::Memo memo_;
  Path scratch_;
};

}  // namespace hexcast::pipeline
