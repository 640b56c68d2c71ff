#include "hexcast/api/language_model.h"
#include "hexcast/llm/evaluations/evaluations.h"

namespace hexcast {
namespace {

/// Before any time goes into a build.
std::vector<llm::Evaluation> evaluations_of(const LlmEvalOptions& options) {
  std::vector<std::string> names = options.methods;
  if (names.empty()) names = split(options.text.empty() ? "sqnr" : "sqnr perplexity", ' ');
  if (std::ranges::count(names, "perplexity") > 0 && options.text.empty()) throw UsageError("perplexity needs --text");
  if (!options.text.empty()) map_file(options.text);
  std::vector<llm::Evaluation> evaluations;
  for (const std::string& name : names) {
    const llm::Evaluation evaluation = llm::find_evaluation(name);
    if (std::ranges::count(evaluations, evaluation) == 0) evaluations.push_back(evaluation);
  }
  return evaluations;
}

}  // namespace

LlmEvalResult llm_eval(const LlmEvalOptions& options) {
  const std::vector<llm::Evaluation> evaluations = evaluations_of(options);
  api::LanguageModel model(options.model, true);
  if (!options.float_model.empty()) model.use_floats_of(options.float_model);
  const std::optional<llm::Bundle>& bundle = model.bundle();
  if (!bundle && !options.emulate) throw UsageError("a .pte without its bundle can be measured only on the emulator");

  analysis::Report report = {{{"float", model.float_name()}}, options.text.string(), {}};
  if (bundle) report.files.emplace_back("quantized", bundle->quantized().string());
  const auto open_compiled = [&] {
    report.files.emplace_back("compiled", model.pte().string());
    report.notes.emplace_back(model.needs_twin(true)
                                  ? "The emulator ran a twin of the .pte, with both methods and without shared weights."
                                  : "The emulator ran the .pte itself.");
    return model.compiled(true);
  };
  llm::Subject subject = {model.config(),         model.language(), model.floats(),
                          model.quantized(),      nullptr,          bundle && bundle->is_rotated,
                          model.prefill_tokens(), options.prompt,   options.text};
  if (options.emulate) subject.open_compiled = open_compiled;
  for (const llm::Evaluation evaluation : evaluations) evaluation(subject, report);

  Path folder = options.report_folder;
  if (folder.empty()) folder = bundle ? bundle->folder : options.model.build.output_folder;
  const CompareResult compared = {report, folder / "report.html", folder / "report.json"};
  write_file(compared.html, to_html(report));
  write_file(compared.json, to_json(report));
  return {model.built(), compared};
}

}  // namespace hexcast
