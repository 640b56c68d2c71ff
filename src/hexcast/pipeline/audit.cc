#include "hexcast/pipeline/audit.h"

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/text.h"

namespace hexcast::pipeline {
namespace {

class Auditor {
 public:
  Auditor(const Model& model, const quant::Samples& samples, const std::vector<Tensors>& answers)
      : samples_(samples),
        answers_(answers),
        traits_(analysis::traits_of_outputs(model.rewritten.graph)),
        least_db_(analysis::least_agreement_db(model.imported)) {}

  std::optional<double> mismatch_of(engine::Engine engine) const {
    analysis::Errors errors(traits_);
    for (size_t i = 0; i < samples_.count; ++i) errors.add(i, false, answers_[i], engine.run(samples_.read(i)));
    return mismatch_in(errors, least_db_);
  }

 private:
  const quant::Samples& samples_;
  const std::vector<Tensors>& answers_;
  std::vector<analysis::OutputTraits> traits_;
  double least_db_;
};

}  // namespace

std::optional<double> mismatch_in(const analysis::Errors& errors, double least_db) {
  std::optional<double> worst;
  for (const analysis::OutputFigures& output : errors.figures()) {
    // Two correct implementations may break exact ties differently.
    constexpr double kMostTies = 0.1;
    const bool differs =
        output.agreement.wrong() > kMostTies || (!output.part_sqnr_db.empty() && !(output.sqnr_db() >= least_db));
    if (differs && !output.has_nan_in_reference) worst = std::min(worst.value_or(ir::kInfinity), output.sqnr_db());
  }
  return worst;
}

std::string describe_import_mismatch(const std::string& reference, double sqnr_db) {
  return format(
      "the graph as imported differs from {} ({}): either those answers are of another model or of other samples, or "
      "hexcast's import has a bug",
      reference, analysis::describe_sqnr(sqnr_db));
}

std::optional<std::string> audit(const Model& model, const quant::Samples& samples, const std::vector<Tensors>& answers,
                                 const std::string& reference) {
  const Auditor auditor(model, samples, answers);
  if (!auditor.mismatch_of(engine::Engine(passes::lay_out(model.rewritten.graph)))) return std::nullopt;
  if (const std::optional<double> sqnr_db = auditor.mismatch_of(analysis::plain_engine(model.imported)))
    return describe_import_mismatch(reference, *sqnr_db);

  std::vector<passes::Pass> passes = model.passes;
  std::ranges::copy(passes::layout_passes(), std::back_inserter(passes));
  ir::Graph graph = model.imported;
  for (const passes::Pass& pass : passes) {
    graph = pass.run(graph);
    if (const std::optional<double> sqnr_db = auditor.mismatch_of(analysis::plain_engine(graph))) {
      return format("a bug in hexcast: its pass {} changes the model's outputs ({}); please report it", pass.name,
                    analysis::describe_sqnr(*sqnr_db));
    }
  }
  return "a bug in hexcast: its host engine changes the model's outputs; please report it";
}

}  // namespace hexcast::pipeline
