#include "hexcast/commands/commands.h"

#include "hexcast/api/open_model.h"
#include "hexcast/base/overloaded.h"
#include "hexcast/commands/llm_source.h"
#include "hexcast/commands/llm_unused_options.h"
#include "hexcast/commands/terminal.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/torch/zip.h"

namespace hexcast::commands {
namespace {

bool reads_graph(const auto& /*options*/) { return true; }
bool reads_graph(const CompileOptions& options) { return options.model.path.extension() != ".bin"; }
bool reads_graph(const ExecuteOptions& options) { return !api::is_program(api::model_file(options.model)); }
bool reads_graph(const InspectOptions& options) {
  return formats::is_zip(bytes_of(options.file)) || (onnx::is_onnx(options.file) && !api::is_program(options.file));
}

}  // namespace

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands = {
      {"build", "Quantize, compile and compare in one go",
       "  hexcast build -a model.pt2 -i samples.txt -m SM8750\n"
       "  hexcast build -a model.pt2 -i photos/ --preprocess imagenet -m SM8750 --target_sqnr 25\n"
       "  hexcast build -a model.pt2 -i samples.txt -m SM8650 -c 16a8w --eval_list test.txt\n"
       "  hexcast build -a model.onnx -i samples.txt -m SC8380XP --format onnx\n"
       "  hexcast build -a short=a.pt2 -i short=a.txt -a long=b.pt2 -i long=b.txt -m SM8750",
       BuildOptions()},
      {"quantize", "Calibrate a float model, and write it quantized",
       "  hexcast quantize -a model.pt2 -i samples.txt -c 16a8w -o out", QuantizeOptions()},
      {"compile", "Compile a model for a chip, into a .pte, an ONNX model or a bare binary",
       "  hexcast compile -a out/model_quantized.pt2 -m SM8750 -o out\n"
       "  hexcast compile -a model.pt2 -m SM8750      (a float model runs in fp16)",
       CompileOptions()},
      {"execute", "Run a model on the host engine, or a compiled one on the emulator or a device",
       "  hexcast execute -a model.pt2 -i samples.txt -o outputs\n"
       "  hexcast execute -a out/model_quantized.pte -i samples.txt -o outputs\n"
       "  hexcast execute -a out/model_quantized.pte -i samples.txt -s SERIAL --profile",
       ExecuteOptions()},
      {"compare", "Measure how closely two or three forms of a model agree",
       "  hexcast compare -i test.txt --float model.pt2 --quantized q.pt2 --compiled q.pte", CompareOptions()},
      {"inspect", "Describe a file; with a chip, list what its NPU cannot run",
       "  hexcast inspect model.pt2 -m SM8750\n"
       "  hexcast inspect out/model_quantized.pte",
       InspectOptions()},
      {"cut", "Write the part of an ONNX model between named tensors",
       "  hexcast cut -a detector.onnx --outputs boxes scores -o part\n"
       "  hexcast cut -a voice.onnx --inputs latents --shape latents=1x192x64 -o vocoder",
       CutOptions()},
      {"doctor", "Check the host, a device and a .pte, and say what to fix",
       "  hexcast doctor\n"
       "  hexcast doctor -s SERIAL -a out/model_quantized.pte",
       DoctorOptions()},
      {"llm build", "Quantize and compile a language model into a bundle",
       "  hexcast llm build -a HuggingFaceTB/SmolLM2-135M-Instruct -m SM8650 -o smol\n"
       "  hexcast llm build -a my-model/ -m SM8750 --ptq 16a4w_block --calibration chats.jsonl\n"
       "  hexcast llm build -a my-model/ -m SM8750 --ptq auto --target_sqnr 18",
       LlmBuildOptions()},
      {"llm run", "Answer a prompt, or chat",
       "  hexcast llm run -a smol --prompt \"What is an NPU?\"\n"
       "  hexcast llm run -a smol      (chats until the input ends)",
       LlmRunOptions()},
      {"llm eval", "Measure a bundle against its float model",
       "  hexcast llm eval -a smol\n"
       "  hexcast llm eval -a smol --eval_methods sqnr perplexity --text test.txt",
       LlmEvalOptions()},
      {"embed build", "Quantize and compile an embedding model or a reranker into a bundle",
       "  hexcast embed build -a sentence-transformers/all-MiniLM-L6-v2 -m SM8750 -o minilm\n"
       "  hexcast embed build -a my-model/ -m SM8750 -i texts.txt --lengths 16,64",
       EmbedBuildOptions()},
      {"embed run", "Embed texts, or score passages for a query",
       "  hexcast embed run -a minilm -i texts.txt -o vectors\n"
       "  hexcast embed run -a reranker --query \"What is an NPU?\" -i passages.txt",
       EmbedRunOptions()},
      {"embed eval", "Measure a bundle against its float model", "  hexcast embed eval -a minilm -i test.txt",
       EmbedEvalOptions()},
      {"speech build", "Quantize and compile a Whisper model into a bundle",
       "  hexcast speech build -a openai/whisper-base -m SM8750 -i recordings/ -o whisper", SpeechBuildOptions()},
      {"speech run", "Transcribe or translate recordings",
       "  hexcast speech run -a whisper -i talk.mp3\n"
       "  hexcast speech run -a whisper -i talks/ --language de --task translate --srt -o subtitles",
       SpeechRunOptions()},
      {"speech eval", "Measure a bundle's word error rate",
       "  hexcast speech eval -a whisper -i test/ --references test.txt", SpeechEvalOptions()}};
  return commands;
}

std::string summary_of_group(const std::string& name) {
  static const std::map<std::string, std::string> models = {
      {"llm", "language models"}, {"embed", "embedding models and rerankers"}, {"speech", "speech recognition"}};
  return "Build, run and measure " + models.at(name);
}

Call::Call(const std::string& command) {
  const auto found = std::ranges::find(all_commands(), command, &Command::name);
  if (found == all_commands().end()) throw UsageError(format("unknown command {}", command));
  values_ = found->defaults;
  std::visit([&](auto& values) { values.declare(options_); }, values_);
  options_.add(&threads_, "threads", "Threads of the host engine, and compilers at once")
      .defaults_to("all cores")
      .within(1, 1024);
  if (command != "doctor" && command != "cut" && !command.ends_with(" run") && !command.ends_with(" eval"))
    options_.add(&dumps_ir_, "dump_ir", "Print the graph after each pass, to standard error");
  declare_executorch_options();
}

void Call::declare_executorch_options() {
  const auto parse_only = [&](std::initializer_list<const char*> options) {
    for (const char* names : options) options_.add(&unused_.emplace_back(), names, "").hidden();
  };
  options_.add(&backend_, "backend", "").one_of({"htp"}).hidden();
  if (options_.find("ptq") == nullptr) return;
  options_.add(&decoder_model_, "decoder_model", "").hidden();
  parse_only({"tokenizer_bin"});
  if (!std::holds_alternative<LlmRunOptions>(values_)) parse_only({"system_prompt", "temperature", "seq_len"});
  if (!std::holds_alternative<LlmBuildOptions>(values_)) return;
  parse_only({"prompt", "s device", "b build_folder", "H host", "t target"});
  options_.add(&compiles_only_, "c compile_only", "").hidden();
}

bool Call::is_per_method(const Option& option) const {
  MethodOptions method;
  OptionList own;
  method.declare(own);
  return std::holds_alternative<BuildOptions>(values_) && own.find(option.name()) != nullptr;
}

MethodOptions& Call::method(const std::string& name) {
  std::vector<MethodOptions>& methods = std::get<BuildOptions>(values_).methods;
  const auto known = std::ranges::find(methods, name, &MethodOptions::name);
  return known != methods.end() ? *known : methods.emplace_back(MethodOptions{name});
}

Result Call::run() {
  const auto* built = std::get_if<BuildOptions>(&values_);
  options_.check(built == nullptr || built->methods.empty());
  if (const Option* device = options_.find("device"); device != nullptr && device->is_given && !device->is_changed())
    throw UsageError(format("{}: the serial is empty", spelled("device")));
  if (dumps_ir_ && !std::visit([](const auto& values) { return reads_graph(values); }, values_))
    options_.at("dump_ir").refuse("on a compiled file, which has no graph to rewrite");
  Context own = context();
  own.threads = threads_;
  if (dumps_ir_) own.on_pass = show_graph;
  const ContextScope scope(own);

  const auto settle_choice = [&](LlmChoice& choice, bool is_float) {
    const bool builds = !is_float && choice.ready.empty();
    settle_source(options_, decoder_model_, builds ? ModelUse::BuildAndRun : ModelUse::RunAsItIs, choice.build);
  };
  return std::visit(Overloaded{[](const BuildOptions& values) -> Result { return build(values); },
                               [](const QuantizeOptions& values) -> Result { return quantize(values); },
                               [](const CompileOptions& values) -> Result { return compile(values); },
                               [](const ExecuteOptions& values) -> Result { return execute(values); },
                               [](const CompareOptions& values) -> Result { return compare(values); },
                               [](const InspectOptions& values) -> Result { return inspect(values); },
                               [](const CutOptions& values) -> Result { return cut(values); },
                               [](const DoctorOptions& values) -> Result { return doctor(values); },
                               [](const EmbedBuildOptions& values) -> Result { return embed_build(values); },
                               [](const EmbedRunOptions& values) -> Result { return embed_run(values); },
                               [](const EmbedEvalOptions& values) -> Result { return embed_eval(values); },
                               [](const SpeechBuildOptions& values) -> Result { return speech_build(values); },
                               [](const SpeechRunOptions& values) -> Result { return speech_run(values); },
                               [](const SpeechEvalOptions& values) -> Result { return speech_eval(values); },
                               [&](LlmBuildOptions& values) -> Result {
                                 settle_source(options_, decoder_model_, ModelUse::Build, values);
                                 refuse_unused_options(options_, values);
                                 return llm_build(values);
                               },
                               [&](LlmRunOptions& values) -> Result {
                                 settle_choice(values.model, values.place == "float");
                                 refuse_unused_options(options_, values);
                                 return llm_run(values);
                               },
                               [&](LlmEvalOptions& values) -> Result {
                                 settle_choice(values.model, false);
                                 refuse_unused_options(options_, values);
                                 return llm_eval(values);
                               }},
                    values_);
}

}  // namespace hexcast::commands
