#include <numeric>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/api/session.h"

namespace hexcast {
namespace {

struct Form {
  std::string name;
  Path file;
  std::unique_ptr<api::Session> session;
  size_t sample_limit;
  size_t sample_count = 0;
  double top1_sum = 0;
  double metric_sum = 0;
};

struct Pair {
  size_t reference;
  size_t tested;
  analysis::Agreement agreement;
};

std::vector<Form> open_forms(const CompareOptions& options, device::Device* device) {
  const std::vector<std::pair<std::string, Path>> given = {
      {"float", options.float_model}, {"quantized", options.quantized}, {"compiled", options.compiled}};
  if (std::ranges::count(given, Path(), &std::pair<std::string, Path>::second) > 1) {
    throw UsageError("compare needs at least two of --float, --quantized and --compiled");
  }
  std::vector<Form> forms;
  for (const auto& [name, file] : given) {
    if (file.empty()) continue;
    const bool is_compiled = name == "compiled";
    if (is_compiled != api::is_program(file))
      fail("{}: --{} needs a {} file", file.string(), name, is_compiled ? ".pte" : ".pt2");
    forms.push_back({name, file, api::open_session(file, options.qnn, device),
                     is_compiled && device == nullptr ? options.emulated_samples.value_or(SIZE_MAX) : SIZE_MAX});
  }
  return forms;
}

/// The first form's. But where a later form has a fixed batch, a larger one must be split for all.
std::vector<formats::InputSpec> common_inputs(const std::vector<Form>& forms) {
  std::vector<formats::InputSpec> inputs = forms.front().session->inputs();
  const std::vector<formats::InputSpec> last = forms.back().session->inputs();
  for (size_t i = 0; i < std::min(inputs.size(), last.size()); ++i) {
    if (last[i].dynamic_axes.empty() && !last[i].shape.empty() && std::erase(inputs[i].dynamic_axes, 0) > 0)
      inputs[i].shape[0] = last[i].shape[0];
  }
  return inputs;
}

std::vector<Pair> pair_up(const std::vector<Form>& forms) {
  const analysis::Agreement agreement(forms[0].session->output_parts());
  std::vector<Pair> pairs;
  for (size_t tested = 1; tested < forms.size(); ++tested) {
    for (size_t reference = 0; reference < tested; ++reference) pairs.push_back({reference, tested, agreement});
  }
  return pairs;
}

analysis::Report report_of(const std::vector<Form>& forms, const std::vector<Pair>& pairs,
                           const CompareOptions& options) {
  analysis::Report report = {{}, options.input_list.string(), {}};
  for (const Form& form : forms) {
    report.files.emplace_back(form.name, form.file.string());
    if (form.sample_count == 0) continue;
    const auto count = static_cast<double>(form.sample_count);
    if (!options.scoring.labels.empty()) report.top1.push_back({form.name, form.sample_count, form.top1_sum / count});
    if (options.scoring.metric) report.metric.push_back({form.name, form.sample_count, form.metric_sum / count});
  }
  for (const auto& [reference, tested, agreement] : pairs) {
    if (agreement.sample_count() == 0) continue;
    analysis::Comparison comparison = {
        forms[reference].name, forms[tested].name, agreement.sample_count(), {}, forms[tested].session->place()};
    for (const std::vector<Energy>& parts : agreement.judged()) {
      std::vector<double>& figures = comparison.part_sqnr_db.emplace_back();
      for (const Energy& part : parts) figures.push_back(part.sqnr_db());
    }
    report.comparisons.push_back(std::move(comparison));
  }
  return report;
}

}  // namespace

CompareResult api::write_report(const analysis::Report& report, const Path& folder) {
  CompareResult result = {report, folder / "report.html", folder / "report.json"};
  write_file(result.html, to_html(report));
  write_file(result.json, to_json(report));
  return result;
}

CompareResult api::compare(const CompareOptions& options, std::vector<size_t> chosen) {
  if (options.device.is_given() && options.compiled.empty())
    throw UsageError("-s needs --compiled, as only a .pte runs on a device");
  const std::unique_ptr<device::Device> device = connect(options.device, options.qnn);
  std::vector<Form> forms = open_forms(options, device.get());
  const formats::InputList list(options.input_list, common_inputs(forms), options.preprocessing);
  const Metric top1 = top1_metric(options.scoring.labels, list);
  if (chosen.empty()) {
    chosen.resize(list.size());
    std::iota(chosen.begin(), chosen.end(), 0);
  }
  chosen.resize(std::min(chosen.size(), forms[1].sample_limit));
  forms.back().session->expect(chosen.size(), [&](size_t index) { return list.read(chosen[index]); });

  std::vector<Pair> pairs;
  Progress progress("Comparing", chosen.size());
  for (const size_t sample : chosen) {
    const Tensors inputs = list.read(sample);
    with_context(list.describe(sample), [&] {
      std::vector<Tensors> outputs;
      for (Form& form : forms) {
        if (form.sample_count == form.sample_limit) continue;
        outputs.push_back(form.session->run(inputs));
        ++form.sample_count;
        if (top1) form.top1_sum += top1(sample, outputs.back());
        if (options.scoring.metric) form.metric_sum += options.scoring.metric(sample, outputs.back());
      }
      if (pairs.empty()) pairs = pair_up(forms);
      for (Pair& pair : pairs) {
        if (pair.tested < outputs.size()) pair.agreement.add_sample(outputs[pair.reference], outputs[pair.tested]);
      }
    });
    progress.step();
  }

  analysis::Report report = report_of(forms, pairs, options);
  forms.clear();
  if (options.per_layer) {
    constexpr size_t kMostProbed = 8;
    std::vector<Tensors> samples(std::min(kMostProbed, chosen.size()));
    for (size_t i = 0; i < samples.size(); ++i) samples[i] = list.read(chosen[i * chosen.size() / samples.size()]);
    report.layers = compare_layers(options, samples);
    report.layer_sample_count = samples.size();
  }
  return write_report(report, options.output_folder);
}

CompareResult compare(const CompareOptions& options) { return api::compare(options, {}); }

}  // namespace hexcast
