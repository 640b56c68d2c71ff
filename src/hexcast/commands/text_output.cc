#include "hexcast/analysis/sqnr.h"
#include "hexcast/commands/generation_speed.h"
#include "hexcast/commands/profile_text.h"
#include "hexcast/commands/report_text.h"
#include "hexcast/commands/results.h"
#include "hexcast/commands/task_text.h"
#include "hexcast/formats/profile/etdump.h"

namespace hexcast::commands {
namespace {

std::string notes(std::string_view label, std::string_view what, const NodeNotes& list) {
  return list.empty() ? "" : line(label, format("{} {}:", count_of(list.size(), "node"), what)) + describe(list) + "\n";
}

std::string runtime_line(const std::string& version) {
  return version.empty() ? "" : line("Runtime", format("needs QNN {} or later", version));
}

std::string estimate_line(const CostEstimate& estimate, const std::string& subject = "") {
  const std::string latency =
      estimate.microseconds ? format(", {:.3f} ms", static_cast<double>(*estimate.microseconds) / 1000) : "";
  return line("Estimate", format("{}{} read, {} written{} (the compiler's figures, not measured)", subject,
                                 describe_bytes(estimate.read_bytes), describe_bytes(estimate.written_bytes), latency));
}

std::string latency_line(std::string_view label, const std::optional<Latency>& latency) {
  return latency ? line(label, format("{} ({})", analysis::describe(*latency), latency->note)) : "";
}

std::string frontier_lines(const BuildResult& result) {
  if (result.frontier.empty()) return "";
  std::string text =
      line("Frontier", format("plotted in {}; the latencies are predictions, and the SQNRs the host engine's",
                              result.frontier_plot.string()));
  for (const FrontierModel& model : result.frontier) {
    text += line("", format("{}: {:.3g} ms, {}, {}{}", model.compiled.filename().string(), model.latency.predicted,
                            analysis::describe_sqnr(model.sqnr_db), describe_bytes(model.size),
                            model.meets_target() ? "" : "; it misses the target: " + model.problems.front()));
  }
  return text;
}

std::string text_of(const SearchResult& result) {
  std::vector<std::string> layers;
  for (const auto& [scheme, count] : result.layers)
    layers.push_back(format("{} at {}", count_of(count, "layer"), scheme));
  layers.push_back(count_of(result.conversion_count, "conversion"));
  const AccuracyTarget& target = result.target;
  std::vector<std::string> aims;
  if (target.sqnr_db) aims.push_back(format("{} dB", *target.sqnr_db));
  if (target.map_drop) aims.push_back(format("a drop in mAP of at most {}", *target.map_drop));
  if (target.top1_drop) aims.push_back(format("a top-1 drop of at most {}", *target.top1_drop));
  if (target.latency_ms) aims.push_back(format("a predicted {} ms", *target.latency_ms));
  return line("Recipe", format("{} ({})", result.recipe.string(), join(layers, ", "))) +
         line("Target", format("{}: {}", join(aims, " and "), result.is_met ? "met" : "MISSED")) +
         layer_lines("In the way", result.obstacles);
}

std::string describe_bits(const std::map<int, size_t>& layers_by_bits) {
  std::vector<std::string> layers;
  for (const auto& [bits, count] : layers_by_bits)
    layers.push_back(format("{} at {} bits", count_of(count, "layer"), bits));
  return join(layers, ", ");
}

std::string text_of(const QuantizeResult& result) {
  const std::string calibration =
      result.sample_count > 0 ? ", calibrated on " + count_of(result.sample_count, "sample") : "";
  return line("Quantized", format("{} ({}, {}{})", result.quantized.string(), result.scheme,
                                  describe_bytes(result.size), calibration)) +
         (result.layers_by_bits.empty() ? "" : line("Weights", describe_bits(result.layers_by_bits))) +
         (result.search ? text_of(*result.search) : "") + (result.report ? report_text(*result.report) : "");
}

std::string tuning_lines(const std::vector<TuningTrial>& trials) {
  std::string text;
  for (const auto& [form, estimate, is_kept] : trials) {
    std::string figures = "the compiler failed";
    if (estimate) figures = describe_bytes(estimate->read_bytes + estimate->written_bytes) + " moved";
    if (estimate && estimate->microseconds)
      figures += format(", {:.3f} ms", static_cast<double>(*estimate->microseconds) / 1000);
    text += line(text.empty() ? "Tried" : "", format("{}: {}{}", form, figures, is_kept ? " (kept)" : ""));
  }
  return text;
}

std::string text_of(const CompileResult& result) {
  std::string text = line("Compiled", format("{} ({}), drawn in {}", result.pte.string(), describe_bytes(result.size),
                                             result.svg.filename().string()));
  for (const Path& file : result.other_files) text += line("", "with " + file.filename().string());
  const std::string needs =
      result.oldest_runtime.empty() ? "" : format("; the file needs QNN {} or later", result.oldest_runtime);
  text += line("Chip", result.chip + needs);
  if (result.on_cpu.empty()) {
    text += line("NPU", result.node_count > 0 ? format("all {}; none on the CPU", count_of(result.node_count, "node"))
                                              : "no node is on the CPU");
  } else {
    text += line("NPU", format("{} of {} nodes, in {}", result.node_count - result.on_cpu.size(), result.node_count,
                               count_of(result.delegate_count, "piece")));
  }
  text += notes("CPU", "outside the NPU", result.on_cpu) + notes("fp16", "that cannot be quantized", result.in_fp16);
  if (result.buffer_count > 0)
    text += line("Buffers", format("the file keeps {} between calls", count_of(result.buffer_count, "changed buffer")));
  text += tuning_lines(result.trials);
  if (result.estimate) text += estimate_line(*result.estimate);
  text += latency_line("Latency", result.latency);
  return result.report ? text + report_text(*result.report) : text;
}

std::string describe_latency(const analysis::Spread& spread) {
  if (spread.count == 0) return format("{:.3f} ms on the mean; the runner tells no more", spread.mean);
  return format("p10 {:.3f}, p50 {:.3f}, p90 {:.3f}, mean {:.3f}, min {:.3f}, max {:.3f} ms, over {}", spread.p10,
                spread.p50, spread.p90, spread.mean, spread.min, spread.max, count_of(spread.count, "call"));
}

std::string text_of(const ExecuteResult& result) {
  std::string text =
      line("Ran", format("{} on the {}", result.sample_count > 0 ? count_of(result.sample_count, "sample") : "zeros",
                         result.ran_on));
  if (!result.methods.empty() && result.methods.front() != "forward")
    text += line("Methods", join(result.methods, ", "));
  if (result.files.size() == 1) text += line("Wrote", result.files[0].string());
  if (result.files.size() > 1)
    text += line("Wrote", format("{} to {}", result.files.front().string(), result.files.back().filename().string()));
  for (const auto& [method, spread] : result.latencies) {
    text += line("Latency", (method == "forward" ? "" : method + ": ") + describe_latency(spread));
    if (result.predictions.contains(method)) text += latency_line("Predicted", result.predictions.at(method));
  }
  if (result.is_emulated && !result.latencies.empty()) text += line("Note", std::string(etdump::kEmulatorMark));
  for (const ProfileResult& profile : result.profiles) {
    text += "\n" + line("Profile", format("of {}, in {}, with {}, {} and {}", profile.method, profile.csv.string(),
                                          profile.trace.filename().string(), profile.etdump.filename().string(),
                                          profile.etrecord.filename().string()));
    text += profile_text(profile.table);
  }
  return text;
}

std::string text_of(const DoctorResult& result) {
  std::string text;
  for (const Finding& finding : result.findings) {
    const char* mark = finding.level == Finding::Level::Problem
                           ? "PROBLEM: "
                           : (finding.level == Finding::Level::Warning ? "warning: " : "");
    text += line(finding.topic, mark + finding.text) + (finding.fix.empty() ? "" : line("", "Fix: " + finding.fix));
  }
  return text;
}

std::string text_of(const CompareResult& result) {
  return report_text(result.report) + line("Report", result.html.string());
}

std::string tensor_lines(std::string_view label, const std::vector<TensorInfo>& tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors) {
    text += line(text.empty() ? label : "", format("{}: {}{}{}{}", tensor.name, tensor.dtype, to_string(tensor.shape),
                                                   tensor.note.empty() ? "" : ", ", tensor.note));
  }
  return text;
}

template <class Count>
std::string count_lines(std::string_view label, const std::map<std::string, Count>& counts) {
  std::string text;
  for (const auto& [name, count] : counts) text += line(text.empty() ? label : "", format("{} x {}", count, name));
  return text;
}

std::string text_of(const CutResult& result) {
  return line("Wrote", format("{}, with {}", result.onnx.string(), count_of(result.node_count, "node"))) +
         tensor_lines("Inputs", result.inputs) + tensor_lines("Outputs", result.outputs);
}

std::string text_of(const InspectResult& result) {
  std::string text = line("File", format("{}, {}", result.kind, describe_bytes(result.size)));
  if (result.profile) {
    for (const std::string& note : result.profile->notes) text += line("Note", note);
    return text + profile_text(*result.profile);
  }
  for (const MethodInfo& method : result.methods) {
    std::vector<std::string> shapes;
    for (const TensorInfo& input : method.inputs) shapes.push_back(input.dtype + to_string(input.shape));
    constexpr size_t kMostShown = 4;
    if (shapes.size() > kMostShown) {
      shapes.resize(kMostShown);
      shapes.emplace_back("...");
    }
    const std::string latency = method.latency ? format(", a predicted {:.3g} ms", method.latency->predicted) : "";
    text += line(&method == &result.methods.front() ? "Methods" : "",
                 format("{}({}){}{}", method.name, join(shapes, ", "),
                        method.name == result.method ? ", described below" : "", latency));
  }
  text += tensor_lines("Inputs", result.inputs) + tensor_lines("Outputs", result.outputs);
  text += count_lines("Weights", result.weights) + count_lines("Operators", result.operators);
  if (!result.chip.empty()) text += line("Chip", result.chip);
  text += runtime_line(result.oldest_runtime) + latency_line("Latency", result.latency);
  if (!result.chip.empty() && result.oldest_runtime.empty() && result.on_cpu.empty() && result.refused.empty())
    text += line("NPU", "runs every node");
  return text + notes("CPU", "that the NPU cannot run", result.on_cpu) +
         notes("fp16", "that cannot be quantized", result.in_fp16) +
         notes("Refused", "that nothing can run", result.refused);
}

std::string text_of(const BuildResult& result) {
  if (!result.methods.empty()) {
    std::string text;
    for (const BuildResult& method : result.methods) text += line("Method", method.method) + text_of(method) + "\n";
    const analysis::Verdict& verdict = *result.compared->report.verdict;
    std::string problems;
    for (const std::string& problem : verdict.problems) problems += line("", problem);
    return text +
           line("Compiled", format("{} ({}), with {}{}", result.compiled.pte.string(),
                                   describe_bytes(result.compiled.size), count_of(result.methods.size(), "method"),
                                   result.shares_weights ? " that share equal weights" : "")) +
           line("Verdict", verdict.summary()) + problems + line("Report", result.compared->html.string());
  }
  const bool has_named_recipe = result.recipe.empty() || (result.quantized && result.quantized->search);
  return (result.quantized ? text_of(*result.quantized) : "") + text_of(result.compiled) +
         (has_named_recipe ? "" : line("Recipe", result.recipe.string())) + frontier_lines(result) +
         text_of(result.compared.value());
}

std::string text_of(const LlmBuildResult& result) {
  if (result.encoder_and_decoder) {
    return line("Bundle",
                format("{}: T5, for prompts and answers of up to {} tokens", result.bundle.string(), result.context)) +
           bundle_lines(*result.encoder_and_decoder);
  }
  std::string text = line("Bundle", result.bundle.string());
  text += line("Quantized", format("{} ({}), {}-bit KV cache of {} tokens, calibrated on {}", result.scheme,
                                   describe_bits(result.layers_by_bits), result.kv_bits, result.context,
                                   count_of(result.calibration_tokens, "token")));
  if (!result.recipe.empty()) text += line("Recipe", result.recipe.string());
  text += line("Compiled", format("{} ({} in {}; {} predicted)", result.pte.string(), describe_bytes(result.size),
                                  count_of(result.shards, "shard"), describe_bytes(result.predicted_size)));
  if (const std::optional<BuildResult>& vision = result.vision_encoder) {
    text += line("Images", format("{} ({})", vision->compiled.pte.string(), describe_bytes(vision->compiled.size)));
    text += method_line(*vision, "");
  }
  text += line("Chip", result.chip) + runtime_line(result.oldest_runtime);
  for (const auto& [method, estimate] : result.estimates) text += estimate_line(estimate, method + ": ");
  if (const std::optional<GenerationSpeed> speed = generation_speed(result)) text += speed_lines(*speed);
  return text + notes("CPU", "that the NPU cannot run", result.on_cpu) +
         notes("fp16", "that cannot be quantized", result.in_fp16) + report_text(result.report);
}

/// The answers were streamed before.
std::string text_of(const LlmRunResult& result) {
  std::string text = result.built ? text_of(*result.built) : "";
  if (result.answers.empty()) return text;
  const generate::Timings& timings = result.answers.back().timings;
  text += format("PyTorchObserver {}\n", timings.to_json()) +
          line("Ran on", "the " + result.ran_on + (result.ran_on_device ? "" : ", not an NPU"));
  text += line("Load", format("{:.2f} s", (timings.load_end_ms - timings.load_start_ms) / 1000));
  text += line("Prefill",
               format("{} at {:.1f} a second; {:.2f} s to the first token", count_of(timings.prompt_tokens, "token"),
                      timings.prefill_rate(), (timings.first_token_ms - timings.start_ms) / 1000));
  const std::string cut = "; the answer ran out of room, which " + spelled("seq_len") + " sets";
  text += line("Decode", format("{} at {:.1f} a second{}", count_of(timings.generated_tokens, "token"),
                                timings.decode_rate(), result.answers.back().is_cut ? cut : ""));
  if (const LlmAnswer& last = result.answers.back(); last.steps < std::ssize(last.tokens) || last.draft_steps > 0) {
    text += line("Steps",
                 format("{} for {}, which is {:.2f} tokens a step", last.steps, count_of(last.tokens.size(), "token"),
                        static_cast<double>(last.tokens.size()) / static_cast<double>(last.steps)));
  }
  return text + line("Sampling", format("{:.0f} ms in all", timings.sampling_ms));
}

std::string text_of(const LlmEvalResult& result) {
  return (result.built ? text_of(*result.built) : "") + text_of(result.compared);
}

}  // namespace

std::string to_text(const Result& result) {
  return std::visit([](const auto& each) { return text_of(each); }, result);
}

}  // namespace hexcast::commands
