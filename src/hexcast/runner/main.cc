// hexcast-run: runs a .pte on a device. It links no quantizer and no compiler.

#include <CLI/CLI.hpp>
#include <cstdio>

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/step_line.h"
#include "hexcast/platforms/foreign_kernels.h"
#include "hexcast/runner/flags.h"

namespace hexcast::runner {
namespace {

void show_warning(const std::string& text) { std::fprintf(stderr, "warning: %s\n", text.c_str()); }

void add_common_flags(CLI::App& app, Flags& flags) {
  app.add_option("--model_path", flags.model_path, "The .pte");
  app.add_option("--qnn", flags.libraries, "The folder of Qualcomm's libraries, if not on LD_LIBRARY_PATH");
  app.add_option("--htp_performance_mode", flags.performance_mode, qnn::kPerformanceModeHelp)
      ->check(CLI::Range(0, qnn::kLastPerformanceMode).description(""));
  app.add_flag("--shared_buffer", flags.shared_buffer,
               "Pass samples through memory that the NPU shares, as a language model always does");
  app.add_option("--performance_output_path", flags.performance_output_path,
                 "Where to write the mean milliseconds per sample, or the tokens per second");
  app.add_flag("--report_steps", flags.reports_steps, "Print a line after each call of the model");
  app.add_flag("--verbose", flags.verbose, "Show what Qualcomm's libraries log");
}

void add_sample_flags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Samples");
  app.add_option("--input_list_path", flags.input_list_path, "A list with the raw files of one sample on each line");
  app.add_option("--output_folder_path", flags.output_folder_path, "Where to write output_<sample>_<index>.raw");
  app.add_option("--method_index", flags.method_index, "Which method to run");
  app.add_option("--warm_up", flags.repeats.warm_up, "Untimed calls for each sample")->check(CLI::NonNegativeNumber);
  app.add_option("--iteration", flags.repeats.iterations, "Timed calls for each sample")->check(CLI::PositiveNumber);
  app.add_option("--etdump_path", flags.etdump_path, "Where to write the time of each call");
  app.add_option("--profile_level", flags.profile_level, "Above 0, each operator is timed too");
}

void add_language_flags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Language models");
  CLI::Option* tokens = app.add_option("--tokenized_prompt", flags.tokenized_prompt, "A file of 64-bit token ids");
  CLI::Option* tokenizer = app.add_option("--tokenizer_path", flags.tokenizer_path, "A bundle's tokenizer file");
  app.add_option("--prompt", flags.prompts, "The user's message, or several")->needs(tokenizer)->excludes(tokens);
  app.add_option("--system_prompt", flags.system_prompt, "The chat's system message");
  app.add_option("--output_path", flags.output_path, "Where to write the answers' text, or else their token ids");
  app.add_option("--eval_mode", flags.eval_mode, "0 for kv_forward alone, 1 for hybrid")->check(CLI::Range(0, 1));
  app.add_option("--seq_len", flags.seq_len, "The maximum number of tokens in prompt and answer together");
  app.add_option("--temperature", flags.temperature, "0 takes the likeliest token")->check(CLI::NonNegativeNumber);
  app.add_option("--top_p", flags.top_p, "Sample from the likeliest tokens whose probabilities add up to this")
      ->check(CLI::Range(0., 1.));
  app.add_option("--seed", flags.seed, "The random seed for sampling");
  app.add_option("--stop_tokens", flags.stop_tokens, "The ids that end an answer, as in 1,2")->delimiter(',');
  CLI::Option* logits =
      app.add_option("--logits_path", flags.logits_path, "Where to write the logits, as rows of floats");
  app.add_option("--scored_tail", flags.scored_tail,
                 "Only score the prompt, and feed this many of its last tokens one at a time")
      ->needs(logits)
      ->needs(tokens);
  app.add_flag("--speculate", flags.speculate,
               "Guess tokens from n-grams of the text, and verify the guesses in one step");
  app.add_option("--draft_path", flags.draft_path, "The .pte of a smaller model, which guesses tokens");
  app.add_flag("--serve", flags.serves, "Keep the model loaded, and answer hexcast's requests on standard input");
  // This flag is accepted and ignored: the chat format comes from the files beside the tokenizer.
  app.add_option("--decoder_model_version")->group("");
}

void add_speech_flags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Speech");
  app.add_option("--audio_count", flags.audio_count, "Transcribe audio_0.raw and so on: mono float32 at 16 kHz");
  app.add_option("--bundle_path", flags.bundle_path, "The folder of speech.json and tokenizer.json");
  app.add_option("--language", flags.speech.language, "The code of the spoken language");
  app.add_option("--task", flags.speech.task, "transcribe or translate");
  app.add_flag("--timestamps", flags.speech.has_timestamps, "Give each segment its times");
}

}  // namespace

platforms::LocalNpu open_npu(const pte::Program& program, const Flags& flags, bool shares_memory) {
  qnn::Library::echo_log(flags.verbose);
  platforms::LocalNpu npu(program, {flags.libraries, shares_memory, flags.profile_level > 0, flags.verbose});
  npu.set_performance_mode(static_cast<qnn::PerformanceMode>(flags.performance_mode));
  return npu;
}

runtime::Platform platform_of(const platforms::LocalNpu& npu, const Flags& flags) {
  runtime::Platform platform = npu.platform();
  platform.read_foreign_kernel = platforms::read_foreign_kernel;
  platform.load = [&flags, load = platform.load](const pte::QnnDelegate& delegate) {
    auto loaded = load(delegate);
    report_step(flags);
    return loaded;
  };
  return platform;
}

void report_step(const Flags& flags) {
  if (flags.reports_steps) std::puts(kStepLine);
}

}  // namespace hexcast::runner

int main(int count, char** arguments) try {
  using namespace hexcast::runner;
  // Over adb, standard output is a pipe, which would otherwise be fully buffered.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Flags flags;
  CLI::App app("Runs a .pte on the Hexagon NPU.", "hexcast-run");
  app.set_version_flag("--version", "hexcast-run " HEXCAST_VERSION);
  app.option_defaults()->always_capture_default();
  for (const auto add : {add_common_flags, add_sample_flags, add_language_flags, add_speech_flags}) add(app, flags);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const hexcast::ContextScope scope({.on_warning = show_warning});
  const bool has_prompt = !flags.tokenized_prompt.empty() || !flags.prompts.empty() || flags.serves;
  if (flags.audio_count > 0) {
    run_speech(flags);
  } else {
    has_prompt ? run_language_model(flags) : run_samples(flags);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
