#pragma once

#include "hexcast/api/common.h"
#include "hexcast/search/search.h"

namespace hexcast::api {

/// The settings, with the recipe read and every default filled in.
struct Plan {
  quant::Recipe recipe;
  /// Present for "auto".
  std::optional<AccuracyTarget> target;
};

/// Fails before any work if the options make no sense, or do not suit the chip.
Plan make_plan(const QuantizeOptions& options, std::string_view default_scheme);

/// Writes a model that has its own encodings for activations as a quantized .pt2. The rest of it stays in fp16.
QuantizeResult save_as_given(const aten::Model& model, const QuantizeOptions& options);

/// Calibrates once, and can then quantize for several targets.
class Quantizer {
 public:
  Quantizer(const aten::Model& model, QuantizeOptions options, Plan plan);

  /// The samples of the input list that calibration left out.
  const std::vector<size_t>& held_out() const { return held_out_; }

  /// A search aims so much higher than the target's SQNR.
  search::Outcome run(double margin_db = 0);
  QuantizeResult save(const search::Outcome& outcome) const;
  /// Both in one. Without a search, the whole file may come from the cache.
  QuantizeResult run_and_save();
  std::vector<analysis::Layer> find_obstacles(const search::Outcome& outcome) const {
    return search_->find_obstacles(outcome);
  }

 private:
  void prepare_judge(const ir::Graph& graph, const formats::InputList& list);
  void calibrate();
  Path output_path() const;

  /// It gives up its graph once that is calibrated.
  aten::Model model_;
  QuantizeOptions options_;
  Plan plan_;
  std::vector<size_t> held_out_;
  quant::Samples samples_;
  quant::Memo memo_;
  search::Target target_;
  std::optional<quant::Calibrated> calibrated_;
  std::optional<search::Judge> judge_;
  std::optional<search::Search> search_;
};

}  // namespace hexcast::api
