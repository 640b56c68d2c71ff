#include <regex>

#include "hexcast/api/idle_flags.h"
#include "hexcast/api/language_model.h"
#include "hexcast/api/profile.h"
#include "hexcast/api/program_session.h"
#include "hexcast/api/provenance.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/runtime/runner.h"

namespace hexcast {
namespace {

using api::photo_flags;
using api::refuse_given;

void refuse_idle_flags(const ExecuteOptions& options, bool is_program) {
  const DeviceOptions& device = options.device;
  if (!is_program) {
    refuse_given({{"-s", device.is_given()},
                  {"-m", !options.chip.empty()},
                  {"--profile", options.profile},
                  {"--warm_up", options.warm_up > 0},
                  {"--iterations", options.iterations.has_value()},
                  {"--method", !options.method.empty()},
                  {"--qnn", !options.qnn.libraries.empty()},
                  {"--timeout", options.qnn.timeout_seconds != QnnOptions().timeout_seconds},
                  {"--verbose", options.qnn.verbose}},
                 format("on {}, which runs on the host engine; such flags need a .pte, so compile the model first",
                        options.model.string()));
  }
  api::refuse_idle_device_flags(device, false);
  if (options.input_list.empty())
    refuse_given(photo_flags(options.preprocessing), "without photos; name them with -i, or leave the flag out");
}

formats::InputList open_samples(const ExecuteOptions& options, const std::vector<formats::InputSpec>& inputs) {
  const Preprocessing& steps = options.preprocessing;
  formats::InputList list(options.input_list, inputs,
                          api::read_provenance(api::model_file(options.model)).fill_in(steps));
  if (!list.has_photos()) {
    refuse_given(photo_flags(steps),
                 format("on {}, which has tensors and no photos; leave the flag out", options.input_list.string()));
  }
  const auto takes_floats = [](const formats::InputSpec& input) { return is_float(input.dtype) || input.takes_reals; };
  if (std::ranges::none_of(inputs, takes_floats)) {
    refuse_given({{"--mean", !steps.mean.empty()}, {"--std", !steps.deviation.empty()}},
                 "on a model that takes uint8 pixels; leave the flag out");
  }
  return list;
}

/// A run replaces the profile of an earlier one. It replaces the outputs too, unless it has no samples.
OutputFolder::Results results_of_execute(const ExecuteOptions& options) {
  return {.is_also = [has_samples = !options.input_list.empty(),
                      output = std::regex(R"(output_\d+_\d+\.pt)")](const std::string& name) {
    return api::is_profile_file(name) || (has_samples && std::regex_match(name, output));
  }};
}

void write_outputs(api::Session& session, const formats::InputList& list, const Path& model, OutputFolder& folder,
                   ExecuteResult& result) {
  folder.protect(list.files());
  session.expect(list.size(), [&](size_t sample) { return list.read(sample); });
  Progress progress("Running on the " + session.place(), list.size());
  for (size_t sample = 0; sample < list.size(); ++sample, progress.step()) {
    const Tensors inputs = list.read(sample);
    const Tensors outputs = with_context(list.describe(sample), [&] { return session.run(inputs); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string name = format("output_{}_{}.pt", sample, i);
      formats::write_torch_tensor(folder.stage(name, {model}), outputs[i]);
      result.files.push_back(folder.path(name));
    }
  }
  result.sample_count = list.size();
}

/// The NPU takes as long for zeros as for anything else.
void run_on_zeros(api::Session& session) {
  Tensors sample;
  for (const formats::InputSpec& input : session.inputs()) sample.push_back(Tensor::full(input.dtype, input.shape, 0));
  session.expect(1, [&](size_t) { return sample; });
  session.run(sample);
}

ExecuteResult execute_on_host(const ExecuteOptions& options, OutputFolder& folder) {
  const std::unique_ptr<api::Session> session = api::open_session(options.model, options.qnn, nullptr);
  ExecuteResult result = {session->place()};
  std::vector<formats::InputSpec> inputs = session->inputs();
  for (formats::InputSpec& input : inputs) input.keeps_64_bits = true;
  write_outputs(*session, open_samples(options, inputs), options.model, folder, result);
  return result;
}

/// A profile without samples covers each method of a file that has no `forward`.
std::vector<std::string> methods_to_run(const pte::Program& program, const ExecuteOptions& options) {
  if (!options.method.empty()) return {options.method};
  const std::string& main =
      with_context(options.model.string(), [&] { return std::cref(api::main_method(program)); }).get().name;
  if (main == "forward" || !options.input_list.empty()) return {main};
  std::vector<std::string> names;
  for (const pte::Method& method : program.methods) {
    if (!method.instructions.empty()) names.push_back(method.name);
  }
  return names;
}

void require_chip(const std::string& name, const Path& file, const pte::Program& program) {
  const qnn::Chip wanted = qnn::find_chip(name);
  for (const pte::Method& method : program.methods) {
    for (const auto& delegate : method.delegates) {
      const qnn::Chip found = runtime::chip_of(pte::unpack(delegate));
      if (found.soc_model != wanted.soc_model)
        fail("{}: was compiled for {}, and not for {}", file.string(), found.name, wanted.name);
    }
  }
}

class Execution {
 public:
  Execution(const ExecuteOptions& options, Path pte, device::Device* device, OutputFolder& folder)
      : options_(options), pte_(std::move(pte)), device_(device), folder_(folder), program_(pte::read_pte(pte_)) {
    if (!options.chip.empty()) require_chip(options.chip, pte_, program_);
    if (device != nullptr) {
      device->prepare_for(api::needs_of(pte_, program_, options.qnn));
    } else if (pte_.filename() == "model.pte" && llm::is_bundle(absolute(pte_).parent_path())) {
      api::LanguageModel model({.build = {.qnn = options.qnn}, .ready = pte_}, false);
      if (model.needs_twin(false)) warn("the emulator runs a twin of the .pte, without shared weights");
      program_ = model.emulated_program(false);
    }
  }

  ExecuteResult run() {
    const std::vector<std::string> methods = methods_to_run(program_, options_);
    for (const std::string& method : methods) run_method(method, methods.size() > 1 ? folder_name(method) : "");
    return result_;
  }

 private:
  static std::string folder_name(const std::string& method) { return replaced(replaced(method, "/", "_"), ".", "_"); }

  void run_method(const std::string& method, const Path& sub_folder) {
    const api::RunSettings settings = {method, {options_.warm_up, options_.iterations.value_or(1)}, options_.profile};
    const auto session = with_context(pte_.string(), [&] {
      return std::make_unique<api::ProgramSession>(pte_, program_, options_.qnn, device_, settings);
    });
    result_.ran_on = session->place();
    result_.is_emulated = device_ == nullptr || device_->is_emulated();
    std::optional<formats::InputList> list;
    if (!options_.input_list.empty()) list = open_samples(options_, session->inputs());
    if (options_.profile && !options_.iterations) {
      const int64_t calls = result_.is_emulated ? 3 : 20;
      session->set_iterations(divide_up(calls, list ? static_cast<int64_t>(list->size()) : 1));
    }
    list ? write_outputs(*session, *list, pte_, folder_, result_) : run_on_zeros(*session);

    const std::vector<double> latencies = analysis::latencies_of(session->dump());
    if (device_ != nullptr || options_.profile || options_.iterations || options_.warm_up > 0) {
      result_.latencies[method] =
          latencies.empty() ? analysis::Spread{.mean = session->mean_milliseconds()} : analysis::spread_of(latencies);
    }
    if (!options_.profile) return;
    if (latencies.empty())
      fail("the runner wrote no times; build ExecuTorch with EXECUTORCH_ENABLE_EVENT_TRACER, or leave -b out");
    result_.profiles.push_back(api::write_profile(session->dump(), program_, method, pte_, folder_, sub_folder));
  }

  const ExecuteOptions& options_;
  Path pte_;
  device::Device* device_;
  OutputFolder& folder_;
  pte::Program program_;
  ExecuteResult result_;
};

}  // namespace

ExecuteResult execute(const ExecuteOptions& options) {
  if (options.input_list.empty() && !options.profile)
    throw UsageError("--input_list is required; only --profile can do without");
  if (options.warm_up < 0 || options.iterations.value_or(1) < 1)
    throw UsageError("--warm_up must be 0 or more, and --iterations 1 or more");
  const Path file = api::model_file(options.model);
  refuse_idle_flags(options, api::is_program(file));
  const std::unique_ptr<device::Device> device = api::connect(options.device, options.qnn);
  OutputFolder folder(options.output_folder, results_of_execute(options), {file});
  ExecuteResult result =
      api::is_program(file) ? Execution(options, file, device.get(), folder).run() : execute_on_host(options, folder);
  folder.commit();
  return result;
}

}  // namespace hexcast
