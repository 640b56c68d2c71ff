#include "hexcast/llm/checked_program.h"

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/generate/compiled_decoder.h"
#include "hexcast/platforms/emulator.h"

namespace hexcast::llm {
namespace {

/// Returns the inputs of a step whose KV cache holds earlier tokens, if there are enough tokens for that.
Tensors inputs_of_last_step(const Config& config, const quant::QuantizedNodes& nodes, const ir::Graph& graph,
                            generate::Tokens tokens) {
  generate::Method method = host_method(graph);
  Tensors last;
  method.bind = [&last, bind = method.bind](const Tensors& inputs) -> generate::Method::Step {
    return [&last, inputs, step = bind(inputs)](bool needs_logits) -> const Tensors& {
      last.clear();
      for (const Tensor& input : inputs) last.push_back(input.clone());
      return step(needs_logits);
    };
  };
  if (config.has_images) {
    const int64_t width = method.inputs[0].shape[1];
    const Extent extent = {.tokens = width, .slots = width, .part = Part::TokenEmbedding};
    method = taking_tokens(method, host_method(quantized_graph(config, nodes, extent)), nullptr);
  }
  constexpr int64_t kFewestTokens = 8;
  const int64_t whole_steps = method.context() / method.width() * method.width();
  tokens.resize(std::min({std::ssize(tokens), std::max(2 * method.width(), kFewestTokens), whole_steps}));
  generate::Decoder({method}, {.window = config.compiled_window()}).feed(tokens);
  return last;
}

class EmulatorCheck {
 public:
  EmulatorCheck(const Config& config, const quant::QuantizedNodes& nodes, Methods methods,
                const pipeline::Target& target, const Check& check)
      : config_(config),
        nodes_(nodes),
        methods_(std::move(methods)),
        target_(target),
        check_(check),
        is_twin_(methods_.share_weights) {
    methods_.share_weights = false;
  }

  /// The result has no program if that did not compile, or if only twins were compiled.
  CheckedProgram run() {
    std::exception_ptr failure = attempt();
    const auto is_npu_to_blame = [&] {
      return failure || (!result_.report.verdict->has_passed() && check_.on_host().verdict->has_passed());
    };
    // A fault that reads stray memory may stay hidden in one search, and show in the next.
    constexpr int kMostSearches = 3;
    for (int search = 0; search < kMostSearches && is_npu_to_blame() && find_repairs(); ++search) failure = attempt();
    if (failure) report_failure(failure);

    analysis::Verdict& verdict = *result_.report.verdict;
    verdict.faults = faults_;
    std::ranges::copy(problems_, std::back_inserter(verdict.problems));
    result_.repairs = methods_.repairs;
    return std::move(result_);
  }

 private:
  std::exception_ptr attempt() {
    result_.compiled = {};
    return pipeline::repairable_failure_of(target_.options, [&] {
      if (!is_twin_) result_.compiled = compile_program(config_, nodes_, methods_, target_.options);
      for (const int64_t context : methods_.contexts) {
        check_context(context);
        if (!result_.report.verdict->has_passed()) break;
      }
    });
  }

  /// Each method of a twin has its own weights, so a twin is compiled for one context at a time.
  void check_context(int64_t context) {
    Methods own = methods_;
    own.contexts = {context};
    const generate::Programs programs =
        is_twin_ ? compile_program(config_, nodes_, own, target_.options).programs : result_.compiled.programs;
    generate::Decoder decoder = generate::open_compiled(programs, platforms::emulator(target_.options.qnn), context);
    result_.report = check_.on_emulator(decoder, std::max<int64_t>(methods_.prefill_tokens, 1));
    if (methods_.contexts.size() == 1 || !check_.on_host().verdict->has_passed()) return;
    for (std::string& problem : result_.report.verdict->problems)
      problem = format("at the context of {}, {}", context, problem);
  }

  void report_failure(const std::exception_ptr& failure) {
    result_.report = check_.on_host();
    try {
      std::rethrow_exception(failure);
    } catch (const Error& error) {
      problems_.push_back(format("the compiled model did not run: {}", error.what()));
    }
  }

  /// Searches each method for faults, on the inputs of one step. Returns whether that changed the repairs.
  bool find_repairs() {
    const std::vector<quant::Repair> before = methods_.repairs;
    try {
      const compiler::Options options = options_for(config_, nodes_, target_.options);
      for (const ir::Method& method : module_of(config_, nodes_, methods_).methods) find_repairs(method, options);
    } catch (const Error& error) {
      warn(format("the search for a fault of the NPU failed: {}", error.what()));
    }
    return methods_.repairs != before;
  }

  void find_repairs(const ir::Method& method, const compiler::Options& options) {
    const Tensors inputs = inputs_of_last_step(config_, nodes_, method.graph, check_.tokens());
    pipeline::NpuTest test =
        pipeline::NpuTest::of_graph(method.graph, {1, [&](size_t) -> const Tensors& { return inputs; }});
    const pipeline::Compiled compiled =
        pipeline::compile_and_repair(method, options, methods_.repairs, [&] { return test; }, target_.run);
    methods_.repairs = compiled.repairs;
    std::ranges::copy(compiled.faults, std::back_inserter(faults_));
    std::ranges::copy(compiled.cases, std::back_inserter(result_.cases));
    std::ranges::copy(compiled.problems, std::back_inserter(problems_));
  }

  const Config& config_;
  const quant::QuantizedNodes& nodes_;
  Methods methods_;
  const pipeline::Target& target_;
  const Check& check_;
  bool is_twin_;
  CheckedProgram result_;
  std::vector<analysis::NpuFault> faults_;
  std::vector<std::string> problems_;
};

}  // namespace

CheckedProgram compile_and_check(const Config& config, const quant::QuantizedNodes& nodes, const Methods& methods,
                                 const pipeline::Target& target, const Check& check) {
  CheckedProgram result = {.repairs = methods.repairs, .report = check.on_host()};
  if (target.run) result = EmulatorCheck(config, nodes, methods, target, check).run();
  analysis::Verdict& verdict = *result.report.verdict;
  if (!target.run) {
    verdict.not_checked.emplace_back(analysis::kFileNotChecked);
  } else if (methods.share_weights) {
    verdict.not_checked.emplace_back("the file's shared weights: the emulator ran a twin without them");
  }

  if (result.compiled.programs.decoder.methods.empty()) {
    Methods repaired = methods;
    repaired.repairs = result.repairs;
    result.compiled = compile_program(config, nodes, repaired, target.options);
  }
  verdict.on_cpu = result.compiled.coverage.on_cpu;
  return result;
}

}  // namespace hexcast::llm
