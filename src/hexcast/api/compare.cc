#include "hexcast/analysis/sqnr.h"
#include "hexcast/api/session.h"

namespace hexcast {
namespace {

struct Form {
  std::string name;
  Path file;
  std::unique_ptr<api::Session> session;
  size_t sample_limit;
};

struct Pair {
  size_t reference;
  size_t tested;
  analysis::Agreement agreement = {};
};

std::vector<Form> open_forms(const CompareOptions& options) {
  const std::vector<std::pair<std::string, Path>> given = {
      {"float", options.float_model}, {"quantized", options.quantized}, {"compiled", options.compiled}};
  if (std::ranges::count(given, Path(), &std::pair<std::string, Path>::second) > 1) {
    throw UsageError("compare needs at least two of --float, --quantized and --compiled");
  }
  std::vector<Form> forms;
  for (const auto& [name, file] : given) {
    if (file.empty()) continue;
    const bool is_compiled = name == "compiled";
    forms.push_back({name, file, api::open_session(file, options.qnn),
                     is_compiled ? options.emulated_samples.value_or(SIZE_MAX) : SIZE_MAX});
    if (is_compiled != (forms.back().session->place() == "emulator"))
      fail("{}: --{} needs a {} file", file.string(), name, is_compiled ? ".pte" : ".pt2");
  }
  return forms;
}

}  // namespace

CompareResult compare(const CompareOptions& options) {
  const std::vector<Form> forms = open_forms(options);
  std::vector<Pair> pairs;
  for (size_t tested = 1; tested < forms.size(); ++tested) {
    for (size_t reference = 0; reference < tested; ++reference) pairs.push_back({reference, tested});
  }

  const formats::InputList list(options.input_list, forms[0].session->inputs());
  const size_t count = std::min(list.size(), forms[1].sample_limit);
  Progress progress("Comparing", count);
  for (size_t sample = 0; sample < count; ++sample) {
    const Tensors inputs = list.read(sample);
    with_context(list.describe(sample), [&] {
      std::vector<Tensors> outputs;
      for (const Form& form : forms) {
        if (sample < form.sample_limit) outputs.push_back(form.session->run(inputs));
      }
      for (Pair& pair : pairs) {
        if (pair.tested < outputs.size()) pair.agreement.add_sample(outputs[pair.reference], outputs[pair.tested]);
      }
    });
    progress.step();
  }

  CompareResult result = {{{}, options.input_list.string(), {}},
                          options.output_folder / "report.html",
                          options.output_folder / "report.json"};
  for (const Form& form : forms) result.report.files.emplace_back(form.name, form.file.string());
  for (const auto& [reference, tested, agreement] : pairs) {
    if (agreement.sample_count() == 0) continue;
    result.report.comparisons.push_back(
        {forms[reference].name, forms[tested].name, agreement.sample_count(), agreement.sqnr_db()});
  }
  write_file(result.html, to_html(result.report));
  write_file(result.json, to_json(result.report));
  return result;
}

}  // namespace hexcast
