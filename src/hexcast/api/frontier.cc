#include "hexcast/api/frontier.h"

#include "hexcast/analysis/plots.h"

namespace hexcast::api {

void save_frontier(const std::vector<pipeline::Quantized>& models, const compiler::Options& options,
                   const Provenance& provenance, const FileNames& names, const Path& made_from, OutputFolder& folder,
                   BuildResult& result) {
  if (models.empty()) return warn("there is no frontier, as no mix of precisions gives a usable model");
  std::vector<analysis::TradeOff> points;
  for (const pipeline::Quantized& model : models) {
    const FileNames own = names.of_frontier(points.size() + 1);
    const CompileResult file = save_compiled(*model.built.compiled, options, provenance, own, {made_from}, folder);
    const Path recipe = save_recipe(model.recipe, own.recipe({}, {}), file.pte, folder);
    result.frontier.push_back(
        {file.pte, recipe, file.size, model.latency(), model.sqnr_db(), model.built.checked.report.verdict->problems});
    points.push_back(
        {model.latency().predicted, static_cast<double>(file.size) / 1e6, model.sqnr_db(), model.has_passed()});
  }
  write_file(folder.stage(names.frontier_plot(), {made_from}), plot_trade_offs(points, options.chip.name));
  result.frontier_plot = folder.path(names.frontier_plot());
}

}  // namespace hexcast::api
