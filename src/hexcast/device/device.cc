#include "hexcast/device/device.h"

#include <cstdio>

#include "hexcast/base/progress.h"

namespace hexcast::device {
namespace {

DeviceOptions checked(DeviceOptions options) {
  if (!options.folder.starts_with('/') || options.folder.find_first_of(":;") != std::string::npos)
    throw UsageError(spelled("device_folder") +
                     " must begin with /, and must not contain : or ;, as it is added to the library search path");
  if (!options.runner.empty() && !options.build_folder.empty())
    throw UsageError(format("give {} or {}, not both", spelled("runner"), spelled("build_folder")));
  return options;
}

}  // namespace

Device::Device(const DeviceOptions& options, qnn::Settings qnn)
    : adb_(checked(options)), qnn_(std::move(qnn)), identity_(identify(adb_)) {}

std::string Device::place() const {
  return format("{}device {}", is_emulated() ? "emulator, through the " : "", adb_.options().serial);
}

void Device::prepare_for(const Needs& needs) {
  examination_ = examine(identity_, adb_.options(), qnn_, needs);
  std::vector<std::string> problems;
  for (const Finding& finding : examination_.findings) {
    const std::string text = format("{}; {}", finding.text, finding.fix);
    if (finding.level == Finding::Level::Warning) warn(text);
    if (finding.level == Finding::Level::Problem) problems.push_back(text);
  }
  if (!problems.empty()) fail("{}", join(problems, "\nAlso, "));
}

std::string Device::script_for(const Workspace& workspace, const Files& model, const Files& inputs, Words flags) const {
  Progress progress("Pushing", 3);
  const auto provide = [&](const std::string& kind, const Files& files) {
    std::string folder = workspace.provide(kind, files);
    progress.step();
    return folder;
  };
  const std::string tools = provide("tools", examination_.tools);
  flags.insert(flags.end(), {"--model_path", provide("model", model) + "/model.pte"});
  const std::string inputs_folder = inputs.empty() ? workspace.folder() : provide("inputs", inputs);

  const DeviceOptions& options = adb_.options();
  flags.insert(flags.end(), {"--performance_output_path", workspace.folder() + "/results/inference_speed.txt"});
  if (options.shared_buffer || examination_.runner_name == "qnn_llama_runner") flags.emplace_back("--shared_buffer");
  if (examination_.runner_name != "qnn_llama_runner")
    flags.insert(flags.end(), {"--htp_performance_mode", std::to_string(options.performance_mode)});
  if (!uses_executorch()) flags.emplace_back("--report_steps");
  if (!uses_executorch() && qnn_.verbose) flags.emplace_back("--verbose");
  for (std::string& flag : flags) flag = shell_word(flag);

  return format(
      "cd {0} && chmod +x {1} && export ADSP_LIBRARY_PATH={2} "
      "LD_LIBRARY_PATH={2}\"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\""
      " && {1} {3}",
      shell_word(inputs_folder), shell_word(tools + "/" + examination_.runner_name), shell_word(tools),
      join(flags, " "));
}

Timeout Device::watching_runner(Timeout timeout) const {
  // Loading each of a model's context binaries counts as a step too.
  constexpr size_t kMostBinaries = 1000;
  timeout.steps += kMostBinaries;
  timeout.on_line = [this, inner = timeout.on_line](const std::string& line) {
    if (line.starts_with("warning: ")) {
      warn("on the device: " + line.substr(9));
    } else if (qnn_.verbose && line != kStepLine) {
      std::fprintf(stderr, "%s\n", line.c_str());
    }
    return inner(line);
  };
  return timeout;
}

Device::Words Device::launch(const Workspace& workspace, const Files& model, const Files& inputs, Words flags,
                             Timeout timeout) const {
  return adb_.shell(examination_.runner_name, script_for(workspace, model, inputs, std::move(flags)),
                    watching_runner(std::move(timeout)));
}

}  // namespace hexcast::device
