#include "hexcast/api/llm_bundle.h"

#include <chrono>

#include "hexcast/api/checks.h"
#include "hexcast/api/language_model.h"
#include "hexcast/api/saving.h"
#include "hexcast/generate/continuation.h"
#include "hexcast/llm/evaluations/check.h"

namespace hexcast::api {
namespace {

void stage_program(const llm::Bundle& bundle, const llm::Config& config, const quant::QuantizedNodes& nodes,
                   const generate::Language& language, const compiler::Options& options, OutputFolder& folder,
                   LlmBuildResult& result) {
  llm::CompiledProgram compiled = compile_program(config, nodes, bundle.methods, options);
  llm::add_token_ids(language, compiled.program);
  result.oldest_runtime = compiled.sdk_version;
  result.in_fp16 = compiled.coverage.in_fp16;
  result.on_cpu = compiled.coverage.on_cpu;
  for (const auto& [method, costs] : compiled.costs) result.estimates[method] = estimate_of(costs);
  const Path staged = folder.stage(bundle.pte().filename());
  pte::write_pte(staged, compiled.program);
  result.size = file_size(staged);
}

}  // namespace

/// A bundle as it lies in its folder.
class BundleCompiler::Written {
 public:
  Written(const LlmBuildOptions& options, const compiler::Options& target)
      : model_({.build = {.source = {.model = options.output_folder.string()}, .qnn = options.qnn}}, false),
        subject_{model_.config(), model_.language(), model_.floats(), model_.quantized()} {
    model_.use_workarounds(target.workarounds);
    // Without a method for prefill, each token takes a step of its own.
    subject_.prefill_tokens = options.mode == "kv" && options.emulated_samples != 0 ? 1 : model_.prefill_tokens();
  }

  const llm::Bundle& bundle() const { return *model_.bundle(); }
  const llm::Subject& subject() const { return subject_; }

  analysis::Report check_on_host() const { return check_bundle(subject_); }

  /// The files stay even if the emulator fails, as they took long to make.
  analysis::Report check_on_emulator() {
    llm::Subject subject = subject_;
    subject.compiled = [&](const generate::Tokens& prompt, const generate::Tokens& further) {
      generate::Decoder decoder = model_.compiled(false);
      return logits_of(decoder, prompt, further);
    };
    try {
      analysis::Report report = check_bundle(subject);
      if (model_.needs_twin(false))
        report.verdict->not_checked.emplace_back("the file's shared weights: the emulator ran a twin without them");
      return report;
    } catch (const Error& error) {
      analysis::Report report = check_on_host();
      report.verdict->problems.push_back(format("the compiled model did not run: {}", error.what()));
      return report;
    }
  }

 private:
  LanguageModel model_;
  llm::Subject subject_;
};

BundleCompiler::BundleCompiler(const LlmBuildOptions& options, passes::Workarounds workarounds)
    : options_(options),
      target_{.chip = resolve(options.chip),
              .qnn = resolve(options.qnn),
              .settings = {.shared_buffer = options.shared_buffer},
              .cache = cache_if(options.use_cache),
              .workarounds = workarounds} {}

void BundleCompiler::find_repairs(llm::Bundle& bundle, const llm::Config& config, const quant::QuantizedNodes& nodes,
                                  const generate::Tokens& tokens, OutputFolder& folder) {
  find_npu_faults(config, module_of(config, nodes, bundle.methods), tokens, target_, runner_on(options_.qnn, nullptr),
                  found_);
  save_cases(found_.cases, FileNames(bundle.pte()), bundle.pte(), folder, found_.faults);
  bundle.methods.repairs = found_.repairs;
}

void BundleCompiler::compile(llm::Bundle& bundle, const llm::Config& config, const quant::QuantizedNodes& nodes,
                             const generate::Language& language, const generate::Tokens& tokens, OutputFolder& folder,
                             LlmBuildResult& result) {
  const auto start = std::chrono::steady_clock::now();
  try {
    stage_program(bundle, config, nodes, language, target_, folder, result);
  } catch (const Error&) {
    // A search would wait for the timeout again.
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    if (options_.emulated_samples == 0 || waited.count() >= options_.qnn.timeout_seconds) throw;
    find_repairs(bundle, config, nodes, tokens, folder);
    if (found_.repairs.empty()) throw;
    stage_program(bundle, config, nodes, language, target_, folder, result);
  }
}

bool BundleCompiler::repair(const Written& written, LlmBuildResult& result) {
  const llm::Subject& subject = written.subject();
  llm::Bundle bundle = written.bundle();
  const quant::QuantizedNodes nodes = bundle.read_nodes();
  OutputFolder folder(bundle.folder, {.is_also = is_in_fault_folder_of_bundle}, {});
  find_repairs(bundle, subject.config, nodes, tokens_to_check(subject), folder);
  const bool has_changed = bundle.methods.repairs != written.bundle().methods.repairs;
  if (has_changed) {
    stage_program(bundle, subject.config, nodes, subject.language, target_, folder, result);
    write_file(folder.stage(bundle.description().filename()), json_text(describe_bundle(bundle)));
  }
  folder.commit();
  return has_changed;
}

analysis::Report BundleCompiler::check_with_repairs(LlmBuildResult& result) {
  std::optional<Written> written(std::in_place, options_, target_);
  if (options_.emulated_samples == 0) {
    analysis::Report report = written->check_on_host();
    report.verdict->not_checked.emplace_back(analysis::kFileNotChecked);
    return report;
  }
  analysis::Report report = written->check_on_emulator();
  if (report.verdict->has_passed() || !written->check_on_host().verdict->has_passed()) return report;
  try {
    if (repair(*written, result)) report = written.emplace(options_, target_).check_on_emulator();
  } catch (const Error& error) {
    warn(format("the search for a fault of the NPU failed: {}", error.what()));
  }
  return report;
}

void BundleCompiler::check(LlmBuildResult& result) {
  result.report = check_with_repairs(result);
  analysis::Verdict& verdict = *result.report.verdict;
  verdict.size = result.size;
  verdict.on_cpu = result.on_cpu;
  verdict.faults = found_.faults;
}

bool is_in_fault_folder_of_bundle(const std::string& name) { return FileNames("model").is_of_fault(name); }

}  // namespace hexcast::api
