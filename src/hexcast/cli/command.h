#pragma once

#include <CLI/CLI.hpp>

#include "hexcast/cli/arguments.h"

namespace hexcast::cli {

/// "x=1x3x224x224"
void add_shape(const std::string& word, InputShapes& shapes);

/// One command's flags. Each method adds a group that several commands share.
class Command {
 public:
  Command(CLI::App& app, Invocation& invocation, const std::string& name, const std::string& summary,
          const std::string& examples)
      : app_(*app.add_subcommand(name, summary)), invocation_(invocation) {
    app_.footer("Examples:\n" + examples);
  }

  /// Adds the flags of all commands, and runs `function` with the options once they are parsed.
  template <class Function, class Options>
  void runs(const Function& function, const std::shared_ptr<Options>& options) {
    app_.add_flag("--json", invocation_.json, "Print the result as one JSON object");
    app_.add_option("--threads", invocation_.threads, "Threads of the host engine, and compilers at once [all cores]")
        ->check(CLI::Range(1, 1024).description(""));
    app_.add_option("--backend", "Only htp")->check(CLI::IsMember({"htp"}))->group("");
    app_.final_callback([&invocation = invocation_, function = std::decay_t<Function>(function), options] {
      invocation.command = [=] { return Result(function(*options)); };
    });
  }

  CLI::Option* path(const std::string& names, Path& value, const std::string& help) {
    return app_.add_option_function<std::string>(
                   names, [&value](const std::string& text) { value = text; }, help)
        ->type_name("PATH");
  }

  void model(Path& value, const std::string& help) { path("-a,--artifact", value, help)->required(); }
  CLI::Option* samples(Path& value) {
    return path("-i,--input_list", value,
                "A text file with the input files of one sample on each line, or a folder of photos")
        ->required();
  }

  void normalization(Preprocessing& steps) {
    app_.add_option("--preprocess", steps.preset, "imagenet: torchvision's resize, crop, mean and deviation")
        ->check(CLI::IsMember({"imagenet"}).description(""))
        ->group("Photos");
    app_.add_option("--mean", steps.mean, "For values from 0 to 1, as in 0.485,0.456,0.406")
        ->delimiter(',')
        ->group("Photos");
    app_.add_option("--std", steps.deviation, "The same, as in 0.229,0.224,0.225")->delimiter(',')->group("Photos");
  }

  void photos(Preprocessing& steps) {
    normalization(steps);
    app_.add_option("--resize", steps.resize, "The shorter side, or both as in 224x320")
        ->delimiter('x')
        ->group("Photos");
    app_.add_option("--crop", steps.crop, "From the centre: one side, or both")->delimiter('x')->group("Photos");
    app_.add_flag("--letterbox", steps.letterbox, "Fit the whole photo into the model's size, on grey")
        ->group("Photos");
  }

  void scoring(Scoring& scoring) {
    scoring.metric = invocation_.callbacks.metric;
    scoring.reference = invocation_.callbacks.reference;
    path("--labels", scoring.labels, "The class of each measured sample, one a line, for top-1");
    path("--expected", scoring.expected, "The framework's outputs, as output_<sample>_<index>.pt or .npy");
  }

  void emulate(std::optional<size_t>& count, const std::string& help) {
    app_.add_option("--emulate", count, help)->check(CLI::NonNegativeNumber.description(""));
  }

  void per_layer(bool& value) { app_.add_flag("--per_layer", value, "Measure each layer, and rank those to blame"); }
  void output(Path& value) { path("-o,--output_folder", value, format("Where to write [{}]", value.string())); }

  void chip(ChipChoice& chip) {
    app_.add_option("-m,--soc_model,--soc", chip.name, "The chip, such as SM8750");
    app_.add_option("--soc_id", chip.soc_id, "An unlisted chip's number in QNN");
    app_.add_option("--htp_arch", chip.htp_arch, "An unlisted chip's NPU version, such as 79");
    app_.add_option("--vtcm_mb", chip.vtcm_mb, "The NPU's fast memory, in MB");
  }

  void shapes(InputShapes& shapes) {
    const auto add_all = [&shapes](const std::vector<std::string>& words) {
      for (const std::string& word : words) add_shape(word, shapes);
    };
    app_.add_option_function<std::vector<std::string>>("--shape", add_all, "Fix a dynamic input, as in x=1x3x224x224")
        ->allow_extra_args(false);
  }

  void quantization(QuantizeSettings& settings, const std::string& default_scheme) {
    settings.target.metric_drop = invocation_.callbacks.metric_drop;
    app_.add_option(
        "-c,--config,--scheme", settings.scheme,
        format("auto, 8a8w, 8a4w, 16a8w, 16a4w, 16a4w_block, 16a2w, 16a16w, fp16a8w or fp16 [{}]", default_scheme));
    app_.add_option("--target_sqnr", settings.target.sqnr_db, "The SQNR in dB that auto must reach [30]");
    app_.add_option("--target_top1_drop", settings.target.top1_drop,
                    "The points of top-1 that auto may lose; needs --labels");
    path("--recipe", settings.recipe, "A TOML file that sets the precision of single layers");
    app_.add_flag("--refine,!--no_refine", settings.refine,
                  "Less error for more time [on for auto, and for weights under 8 bits]");
    app_.add_option("--activation_observer", settings.observer,
                    "MinMaxObserver (default), MovingAverageMinMaxObserver or HistogramObserver");
    CLI::Option* per_tensor =
        app_.add_flag("--per_tensor{false}", settings.per_channel, "One scale for all channels of a weight");
    app_.add_flag("--per_channel,--per_row", "One scale for each channel of a weight (default)")->excludes(per_tensor);
    app_.add_flag("--per_channel_embedding", settings.per_channel_embedding,
                  "8-bit embedding tables, with a scale for each row");
    app_.add_flag("--act_symmetric", settings.symmetric_activations,
                  "Put zero in the middle of each activation's range");
    app_.add_option("--eps", settings.epsilon, "The least scale")->check(CLI::NonNegativeNumber.description(""));
  }

  void compilation(CompileSettings& settings) {
    app_.add_flag("--no_fallback{false}", settings.allow_fallback, "Fail if any node would run on the CPU");
    app_.add_flag("--shared_buffer", settings.shared_buffer, "Let the app share input and output memory with the NPU");
    app_.add_flag("--input_uint8", settings.input_uint8, "The .pte takes uint8 pixels, and normalizes them itself");
    app_.add_flag("--input_channels_last", settings.input_channels_last,
                  "The .pte takes pictures as [batch, height, width, channels]");
    app_.add_flag("--tune", settings.tune, "Compile several forms of the model, and keep the cheapest");
  }

  void cache(const std::vector<bool*>& switches) {
    const auto turn_off = [switches] {
      for (bool* each : switches) *each = false;
    };
    app_.add_flag_callback("--no_cache", turn_off, "Neither read nor write the cache of earlier results");
  }

  void libraries(QnnOptions& options) {
    path("--qnn", options.libraries, "Qualcomm's libraries [QNN_SDK_ROOT, else the wheel onnxruntime-qnn]");
    app_.add_option("--timeout", options.timeout_seconds, "Seconds for one compile or emulated sample [1800]")
        ->check(CLI::PositiveNumber.description(""));
    app_.add_flag("--verbose", options.verbose, "Show what Qualcomm's libraries print");
  }

  /// Flags of ExecuTorch's CLI that mean nothing here.
  void ignores(const std::string& options, const std::string& flags) {
    for (const std::string& names : split(options, ' ')) app_.add_option(names)->expected(1)->group("");
    for (const std::string& names : split(flags, ' ')) app_.add_flag(names)->group("");
  }

  /// It comes after `libraries`, and after any other use of --shared_buffer.
  void device(DeviceOptions& options) {
    app_.option_defaults()->group("Device");
    app_.add_option("-s,--device", options.serial, "Run on this device, by its serial in `adb devices`")
        ->check([](const std::string& serial) { return serial.empty() ? "the serial is empty" : ""; });
    app_.add_option("-H,--host", options.host, "The machine of adb's server [this one]");
    app_.add_option("-t,--target", options.target,
                    "The SDK's folder of libraries, such as aarch64-android [by the device]");
    path("-b,--build_folder", options.build_folder, "A build of ExecuTorch, whose runners replace hexcast-run");
    path("--runner", options.runner, "hexcast-run, built for the device [beside hexcast]");
    app_.add_option("--device_folder", options.folder, format("Where to work on the device [{}]", options.folder));
    app_.add_option("--htp_performance_mode", options.performance_mode,
                    "0 (no vote), 1 or 3 (high), 2 (burst), 7 (balanced) [2]");
    CLI::Option* shared = app_.get_option_no_throw("--shared_buffer");
    if (shared == nullptr) shared = app_.add_flag("--shared_buffer", "Pass tensors through memory that the NPU shares");
    shared->each([&options](const std::string& text) { options.shared_buffer = text != "false"; });
    app_.get_option("--timeout")
        ->description("Seconds for one compile or emulated sample [1800], or one step on a device [60]")
        ->each([&options](const std::string& text) { options.timeout_seconds = std::strtod(text.c_str(), nullptr); });
    app_.option_defaults()->group("OPTIONS");
  }

  CLI::App& app() { return app_; }

 private:
  CLI::App& app_;
  Invocation& invocation_;
};

void add_llm(CLI::App& app, Invocation& invocation);

}  // namespace hexcast::cli
