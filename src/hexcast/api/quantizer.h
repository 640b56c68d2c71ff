#pragma once

#include "hexcast/api/checks.h"
#include "hexcast/api/saving.h"
#include "hexcast/api/source_lines.h"
#include "hexcast/search/search.h"

namespace hexcast::api {

/// Quantizes a model into a staged file, and has that file checked. While the check misses a target that the search
/// had met, the search aims higher.
class Quantizer {
 public:
  /// Gets the model as it is read back from the file, and the repairs that are known.
  using Check = std::function<pipeline::Built(const aten::Model&, const std::vector<quant::Repair>&)>;

  /// It fails if the recipe's rules do not suit the model. `shared` is null unless the model is one of several methods.
  Quantizer(const pipeline::Model& model, QuantizeOptions options, Plan plan, const SampleLists& lists,
            OutputFolder& folder, FileNames names, quant::SharedWeights* shared = nullptr);

  /// It can be called once. It stages the recipe too, if there was a search or a repair.
  std::pair<QuantizeResult, pipeline::Built> run(const pipeline::Checker& checker, const Check& check);

 private:
  struct Attempt {
    search::Outcome outcome;
    aten::Model reloaded;
    pipeline::Built built;
  };

  void calibrate();
  void write(const ir::Graph& graph) const;
  Attempt check_written(search::Outcome outcome, const Check& check) const;
  Attempt run_as_planned(const Check& check);
  Attempt run_search(const pipeline::Checker& checker, const Check& check);
  SearchResult describe_search(const Attempt& found) const;

  /// It gives up its graph once that is calibrated.
  aten::Model model_;
  SourceLines source_lines_;
  QuantizeOptions options_;
  Plan plan_;
  OutputFolder& folder_;
  FileNames names_;
  Path staged_;
  bool is_as_given_;
  Provenance provenance_;
  quant::Samples samples_;
  quant::Memo memo_;
  std::optional<quant::Calibrated> calibrated_;
  std::optional<search::Search> search_;
};

/// Stages a recipe, and returns its final path.
Path save_recipe(const quant::Recipe& recipe, const std::string& name, const Path& model, OutputFolder& folder);

}  // namespace hexcast::api
