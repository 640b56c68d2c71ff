#include "hexcast/cli/arguments.h"

#include <charconv>

#include "hexcast/cli/command.h"
#include "hexcast/cli/manual.h"

namespace hexcast::cli {
namespace {

void add_build(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "build", "Quantize, compile and compare in one go",
                  "  hexcast build -a model.pt2 -i samples.txt -m SM8750\n"
                  "  hexcast build -a model.pt2 -i photos/ --preprocess imagenet -m SM8750 --target_sqnr 25\n"
                  "  hexcast build -a model.pt2 -i samples.txt -m SM8650 -c 16a8w --eval_list test.txt");
  const auto options = std::make_shared<BuildOptions>();
  command.model(options->model, "The float model (.pt2)");
  command.samples(options->input_list);
  command.path("--eval_list", options->eval_list, "The samples to measure accuracy on [some of -i]");
  command.output(options->output_folder);
  command.chip(options->chip);
  command.quantization(options->quantization, "auto");
  command.scoring(options->scoring);
  command.per_layer(options->per_layer);
  command.photos(options->preprocessing);
  command.compilation(options->compilation);
  command.cache({&options->quantization.use_cache, &options->compilation.use_cache});
  command.emulate(options->emulated_samples,
                  "How many samples the emulator checks [all if quick, else the most extreme]");
  command.shapes(options->shapes);
  command.libraries(options->qnn);
  command.device(options->device);
  command.runs(build, options);
}

void add_quantize(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "quantize", "Calibrate a float model, and write it quantized",
                  "  hexcast quantize -a model.pt2 -i samples.txt -c 16a8w -o out");
  const auto options = std::make_shared<QuantizeOptions>();
  command.model(options->model, "The float model (.pt2)");
  command.samples(options->input_list);
  command.output(options->output_folder);
  command.quantization(options->settings, "8a8w");
  command.path("--eval_list", options->eval_list, "The samples to measure accuracy on [some of -i]");
  command.scoring(options->scoring);
  command.photos(options->preprocessing);
  command.chip(options->chip);
  command.shapes(options->shapes);
  command.cache({&options->settings.use_cache});
  command.ignores("--qnn", "--verbose");
  command.runs(quantize, options);
}

void add_compile(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "compile", "Compile a model for a chip, into a .pte and a drawing",
                  "  hexcast compile -a out/model_quantized.pt2 -m SM8750 -o out\n"
                  "  hexcast compile -a model.pt2 -m SM8750      (a float model runs in fp16)");
  const auto options = std::make_shared<CompileOptions>();
  command.model(options->model, "A quantized or float .pt2, or a QNN context binary (.bin)");
  command.output(options->output_folder);
  command.chip(options->chip);
  command.compilation(options->settings);
  command.cache({&options->settings.use_cache});
  command.normalization(options->preprocessing);
  command.shapes(options->shapes);
  command.emulate(options->emulated_samples, "0 skips the check on the emulator [1]");
  command.libraries(options->qnn);
  command.device(options->device);
  command.runs(compile, options);
}

void add_execute(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "execute", "Run a .pt2 on the host engine, or a .pte on the emulator or a device",
                  "  hexcast execute -a model.pt2 -i samples.txt -o outputs\n"
                  "  hexcast execute -a out/model_quantized.pte -i samples.txt -o outputs\n"
                  "  hexcast execute -a out/model_quantized.pte -i samples.txt -s SERIAL --profile");
  const auto options = std::make_shared<ExecuteOptions>();
  CLI::App& flags = command.app();
  command.model(options->model, "The model (.pt2 or .pte), or a language model's bundle");
  command.samples(options->input_list)->required(false);
  command.output(options->output_folder);
  flags.add_option("--warm_up", options->warm_up, "Untimed calls for each sample [0]");
  flags.add_option("--iterations,--iteration", options->iterations,
                   "Timed calls for each sample [1, or enough for a profile]");
  flags.add_flag("--profile", options->profile, "Time each operator; without -i, on zeros");
  flags.add_option("--method", options->method, "The .pte's method [forward]");
  command.libraries(options->qnn);
  flags.add_option("-m,--soc_model", options->chip, "Fail unless the .pte was compiled for this chip");
  command.photos(options->preprocessing);
  command.device(options->device);
  command.runs(execute, options);
}

void add_compare(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "compare", "Measure how closely two or three forms of a model agree",
                  "  hexcast compare -i test.txt --float model.pt2 --quantized q.pt2 --compiled q.pte");
  const auto options = std::make_shared<CompareOptions>();
  command.samples(options->input_list);
  command.path("--float", options->float_model, "The float model (.pt2)");
  command.path("--quantized", options->quantized, "The quantized model (.pt2)");
  command.path("--compiled", options->compiled, "The compiled model (.pte)");
  command.output(options->output_folder);
  command.app()
      .add_option("--emulate", options->emulated_samples, "How many samples the slow emulator runs [all]")
      ->check(CLI::PositiveNumber.description(""));
  command.per_layer(options->per_layer);
  command.scoring(options->scoring);
  command.photos(options->preprocessing);
  command.libraries(options->qnn);
  command.device(options->device);
  command.runs(compare, options);
}

void add_inspect(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "inspect", "Describe a file; with a chip, list what its NPU cannot run",
                  "  hexcast inspect model.pt2 -m SM8750\n"
                  "  hexcast inspect out/model_quantized.pte");
  const auto options = std::make_shared<InspectOptions>();
  command.path("file,-a,--artifact", options->file, "A .pt2, a .pte, a QNN context binary (.bin) or a profile (.etdp)")
      ->required();
  command.path("--etrecord", options->etrecord, "A profile's op types and modules [etrecord.bin beside it]");
  command.chip(options->chip);
  command.shapes(options->shapes);
  command.libraries(options->qnn);
  command.runs(inspect, options);
}

void add_doctor(CLI::App& app, Invocation& invocation) {
  Command command(app, invocation, "doctor", "Check the host, a device and a .pte, and say what to fix",
                  "  hexcast doctor\n"
                  "  hexcast doctor -s SERIAL -a out/model_quantized.pte");
  const auto options = std::make_shared<DoctorOptions>();
  command.path("-a,--artifact", options->model, "A .pte, or a language model's bundle");
  command.libraries(options->qnn);
  command.device(options->device);
  command.runs(doctor, options);
}

/// CLI11 takes "[a, b]" for a list, unless each character is doubled.
std::string as_one_text(const std::string& text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return text;
  std::string doubled;
  for (const char character : text) doubled.append(2, character);
  return doubled;
}

/// --per-tensor is --per_tensor, and a prompt in brackets stays as it is.
void respell(std::vector<std::string>& words) {
  std::string flag;
  for (std::string& word : words) {
    size_t value = 0;
    if (word.starts_with('-')) {
      const size_t end = std::min(word.find('='), word.size());
      if (word.starts_with("--")) std::replace(word.begin() + 2, word.begin() + end, '-', '_');
      flag = word.substr(0, end);
      value = std::min(end + 1, word.size());
    }
    if (flag == "--prompt") word = word.substr(0, value) + as_one_text(word.substr(value));
  }
}

std::string versions() {
  try {
    return format("hexcast {}\nQNN SDK {}", HEXCAST_VERSION, qnn_version());
  } catch (const Error& error) {
    return format("hexcast {}\nQNN SDK not found: {}", HEXCAST_VERSION, error.what());
  }
}

/// Flags that print a text, and run no command.
void add_texts(CLI::App& app) {
  const auto show = [](const std::string& text) { throw CLI::CallForVersion(text, 0); };
  app.add_flag_callback("--version", [=] { show(versions()); }, "Show the versions of hexcast and of Qualcomm's SDK");
  app.add_flag_callback(
      "--operators", [=] { show(operator_table()); }, "List the PyTorch operators that hexcast knows");
  app.add_flag_callback("--reference", [=, &app] { show(reference_of(app)); }, "Describe all commands, in Markdown");
  app.add_option_function<std::string>(
         "--completion", [=, &app](const std::string& shell) { show(completion_script(app, shell)); },
         "Print a script that completes commands, as in: source <(hexcast --completion bash)")
      ->check(CLI::IsMember({"bash", "zsh"}));
}

}  // namespace

void add_shape(const std::string& word, InputShapes& shapes) {
  const size_t equals = word.find('=');
  std::string sizes = word.substr(equals + 1);
  std::ranges::replace(sizes, ',', 'x');
  Shape shape;
  for (const std::string& digits : split(sizes, 'x')) {
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), shape.emplace_back()).ptr;
    if (equals == std::string::npos || end != digits.data() + digits.size() || shape.back() <= 0) {
      throw UsageError(format("--shape needs a name and sizes, as in x=1x3x224x224, but got {}", word));
    }
  }
  shapes[word.substr(0, equals)] = shape;
}

Invocation parse_arguments(std::vector<std::string> words, Callbacks callbacks) {
  Invocation invocation = {.callbacks = std::move(callbacks)};
  CLI::App app("Takes a PyTorch model to the Hexagon NPU of a Snapdragon chip, and says how accurate it is.",
               "hexcast");
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(
      "Example:\n  hexcast build -a model.pt2 -i samples.txt -m SM8750\n\n`hexcast COMMAND --help` shows a command's "
      "flags.");
  add_texts(app);
  app.require_subcommand(0, 1);
  for (const auto add :
       {add_build, add_quantize, add_compile, add_execute, add_compare, add_inspect, add_doctor, add_llm})
    add(app, invocation);

  respell(words);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.text = app.help()};
  } catch (const CLI::CallForVersion& request) {
    return {.text = std::string(trim(request.what())) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw UsageError(explain(app, words, error));
  }
  if (!invocation.command)
    throw UsageError(
        "name a command: build, quantize, compile, execute, compare, inspect, doctor or llm; see `hexcast --help`");
  return invocation;
}

}  // namespace hexcast::cli
