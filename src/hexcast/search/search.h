#pragma once

#include <map>

#include "hexcast/quant/recipe.h"
#include "hexcast/search/steps.h"

namespace hexcast::search {

/// What a quantized model must reach on samples that calibration has not seen.
struct Target {
  std::optional<double> sqnr_db = std::nullopt;
  /// A score for one sample's outputs; higher is better. Its mean may lie `allowed_drop` below the float model's.
  std::function<double(size_t sample, const Tensors& outputs)> metric = nullptr;
  double allowed_drop = 0;
};

/// How a quantized graph does on the judging samples.
struct Judgement {
  double sqnr_db = 0;
  /// How much lower the SQNR may well be on other samples. It is large only if the outputs have few values.
  double doubt_db = 0;
  double drop = 0;

  bool meets(const Target& target) const {
    return sqnr_db - doubt_db >= target.sqnr_db.value_or(-ir::kInfinity) && drop <= target.allowed_drop + 1e-9;
  }
};

/// Runs quantized graphs against the float one.
class Judge {
 public:
  Judge(const ir::Graph& float_graph, quant::Samples samples);

  const quant::Samples& samples() const { return samples_; }
  Judgement judge(const ir::Graph& quantized, const Target& target) const;

 private:
  quant::Samples samples_;
  Tensors parts_;
  std::vector<Tensors> references_;
};

struct Outcome {
  quant::Recipe recipe;
  ir::Graph graph;
  Judgement judgement;
};

/// Finds the cheapest mix of precisions that meets a target. The rules of the given recipe stay in force.
class Search {
 public:
  Search(const quant::Calibrated& model, quant::Recipe given, const Judge& judge)
      : model_(model), given_(std::move(given)), judge_(judge) {}

  /// If the target is out of reach, the result is the best one. A later call reuses what earlier ones have measured.
  Outcome run(const Target& target);

  /// The layers that keep an outcome from being better, the worst first.
  std::vector<analysis::Layer> find_obstacles(const Outcome& outcome) const;

 private:
  Outcome attempt(const quant::Scheme& base, std::span<const Step> steps, const Target& target) const;
  Outcome fewest_steps(const quant::Scheme& base, const Steps& steps, Outcome with_all, const Target& target) const;
  std::vector<Tensors> probing_samples() const;

  const quant::Calibrated& model_;
  quant::Recipe given_;
  const Judge& judge_;
  std::optional<Steps> to_16_bits_;
  std::optional<Steps> further_;
};

}  // namespace hexcast::search
