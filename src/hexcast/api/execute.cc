#include <regex>

#include "hexcast/analysis/profile_tables.h"
#include "hexcast/api/checks.h"
#include "hexcast/api/open_model.h"
#include "hexcast/api/profile.h"
#include "hexcast/api/provenance.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/runtime/runner.h"

namespace hexcast {
namespace {

void refuse_unused_options(const ExecuteOptions& options, bool is_program) {
  if (!is_program) {
    api::refuse_changed(options, "device soc profile warm_up iterations method qnn timeout verbose",
                        format("on {}, which runs on the host engine; it needs a .pte, so compile the model first",
                               options.model.string()));
  }
  api::refuse_unused_device_options(options.device, false);
  if (options.input_list.empty()) {
    api::refuse_changed(options.preprocessing, Preprocessing::kGroup,
                        format("without photos; name them with {}, or leave it out", spelled("input_list")));
  }
}

formats::InputList open_samples(const ExecuteOptions& options, const std::vector<formats::InputSpec>& inputs) {
  const Preprocessing& steps = options.preprocessing;
  formats::InputList list(options.input_list, inputs,
                          api::read_provenance(api::model_file(options.model)).fill_in(steps));
  api::require_photos_for(steps, {&list});
  const auto takes_floats = [](const formats::InputSpec& input) { return is_float(input.dtype) || input.takes_reals; };
  if (std::ranges::none_of(inputs, takes_floats))
    api::refuse_changed(steps, "mean std", "on a model that takes uint8 pixels; leave it out");
  return list;
}

/// A run replaces the profile of an earlier one. It replaces the outputs too, unless it has no samples.
OutputFolder::Results results_of_execute(const ExecuteOptions& options) {
  return {.is_also = [has_samples = !options.input_list.empty(),
                      output = std::regex(R"(output_\d+_\d+\.pt)")](const std::string& name) {
    return api::is_profile_file(name) || (has_samples && std::regex_match(name, output));
  }};
}

void write_outputs(sessions::Session& session, const formats::InputList& list, const Path& model, OutputFolder& folder,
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
void run_on_zeros(sessions::Session& session) {
  Tensors sample;
  for (const formats::InputSpec& input : session.inputs()) sample.push_back(Tensor::full(input.dtype, input.shape, 0));
  session.expect(1, [&](size_t) { return sample; });
  session.run(sample);
}

ExecuteResult execute_on_host(const ExecuteOptions& options, OutputFolder& folder) {
  const std::unique_ptr<sessions::Session> session = api::open_session(options.model, options.qnn, nullptr);
  ExecuteResult result = {session->place()};
  std::vector<formats::InputSpec> inputs = session->inputs();
  for (formats::InputSpec& input : inputs) input.keeps_64_bits = true;
  write_outputs(*session, open_samples(options, inputs), options.model.file(), folder, result);
  return result;
}

/// A profile without samples covers each method of a file that has several. An empty name lets the samples choose.
std::vector<std::string> methods_to_run(const pte::Program& program, const ExecuteOptions& options) {
  if (!options.method.empty() || !options.input_list.empty()) return {options.method};
  const pte::Facts facts = with_context(options.model.string(), [&] { return pte::read_facts(program); });
  if (facts.method == ir::kForward && facts.method_names.empty()) return {facts.method};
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
  Execution(const ExecuteOptions& options, InputFile file, device::Device* device, OutputFolder& folder)
      : options_(options),
        file_(std::move(file)),
        device_(device),
        folder_(folder),
        program_(api::read_program(file_, options.qnn)) {
    if (!options.chip.empty()) require_chip(options.chip, file_.path, program_);
  }

  ExecuteResult run() {
    const std::vector<std::string> methods = methods_to_run(program_, options_);
    for (const std::string& method : methods) run_method(method, methods.size() > 1);
    return result_;
  }

 private:
  static std::string folder_name(const std::string& method) { return replaced(replaced(method, "/", "_"), ".", "_"); }

  void run_method(const std::string& method, bool has_others) {
    result_.is_emulated = device_ != nullptr ? device_->is_emulated() : !qnn::kHostHasNpu;
    sessions::RunSettings settings = {method, {options_.warm_up, options_.iterations.value_or(1)}, options_.profile};
    if (options_.profile && !options_.iterations) settings.total_calls = result_.is_emulated ? 3 : 20;
    const std::unique_ptr<sessions::MethodChooser> chooser = api::open_program(file_, options_.qnn, device_, settings);
    result_.ran_on = chooser->place();
    if (options_.input_list.empty()) {
      run_on_zeros(*chooser);
    } else {
      write_outputs(*chooser, open_samples(options_, chooser->inputs()), file_.file(), folder_, result_);
    }
    for (const auto& [name, session] : chooser->loaded()) {
      result_.methods.push_back(name);
      add_times(name, *session, has_others || chooser->loaded().size() > 1 ? folder_name(name) : "");
    }
  }

  void add_times(const std::string& method, const sessions::ProgramSession& session, const Path& sub_folder) {
    const std::vector<double> latencies = analysis::latencies_of(session.dump());
    if (device_ != nullptr || options_.profile || options_.iterations || options_.warm_up > 0) {
      result_.latencies[method] =
          latencies.empty() ? analysis::Spread{.mean = session.mean_milliseconds()} : analysis::spread_of(latencies);
    }
    const std::optional<Latency> predicted = pte::read_facts(program_, method).latency;
    if (predicted && !result_.is_emulated && result_.latencies.contains(method))
      result_.predictions[method] = *predicted;
    if (!options_.profile) return;
    if (latencies.empty()) {
      fail("the runner wrote no times; build ExecuTorch with EXECUTORCH_ENABLE_EVENT_TRACER, or leave {} out",
           spelled("build_folder"));
    }
    result_.profiles.push_back(api::write_profile(session.dump(), program_, method, file_.file(), folder_, sub_folder));
  }

  const ExecuteOptions& options_;
  InputFile file_;
  device::Device* device_;
  OutputFolder& folder_;
  pte::Program program_;
  ExecuteResult result_;
};

}  // namespace

ExecuteResult execute(const ExecuteOptions& options) {
  if (options.input_list.empty() && !options.profile)
    throw UsageError(format("{} is required; only {} can do without", spelled("input_list"), spelled("profile")));
  if (options.warm_up < 0 || options.iterations.value_or(1) < 1)
    throw UsageError(format("{} must be 0 or more, and {} 1 or more", spelled("warm_up"), spelled("iterations")));
  const InputFile file = api::model_file(options.model);
  refuse_unused_options(options, api::is_program(file));
  const std::unique_ptr<device::Device> device = api::connect(options.device, options.qnn);
  OutputFolder folder(options.output_folder, results_of_execute(options), {file.file()});
  ExecuteResult result =
      api::is_program(file) ? Execution(options, file, device.get(), folder).run() : execute_on_host(options, folder);
  folder.commit();
  return result;
}

}  // namespace hexcast
