// hexcast-run takes qnn_executor_runner's flags and files, so the same code drives both runners.

#include "hexcast/base/progress.h"
#include "hexcast/base/temporary_folder.h"
#include "hexcast/device/device.h"

namespace hexcast::device {
namespace {

Files write_inputs(const SampleJob& job, const Path& folder) {
  Files files;
  const auto add = [&](const std::string& name, std::string_view data) {
    write_file(files[name] = folder / name, data);
    return name;
  };
  std::string list;
  for (size_t sample = 0; sample < job.sample_count; ++sample) {
    std::vector<std::string> names;
    for (const Tensor& input : job.read(sample))
      names.push_back(add(format("input_{}_{}.raw", sample, names.size()), input.bytes().text()));
    list += join(names, " ") + "\n";
  }
  add("input_list.txt", list);
  return files;
}

/// ExecuTorch's runner does not notice when it cannot write.
std::vector<std::vector<Path>> find_outputs(const SampleJob& job, const Path& folder) {
  std::vector<std::vector<Path>> outputs(job.sample_count);
  for (size_t sample = 0; sample < job.sample_count; ++sample) {
    for (const size_t size : job.output_sizes) {
      const Path file = folder / format("output_{}_{}.raw", sample, outputs[sample].size());
      if (!exists(file) || file_size(file) != size)
        throw Fault(format("the runner ended, but did not write all of {}", file.filename().string()),
                    "check the device's free space");
      outputs[sample].push_back(file);
    }
  }
  return outputs;
}

/// ExecuTorch's runner times its warm-up too.
etdump::Dump without_warm_up(const etdump::Dump& dump, const SampleJob& job) {
  const int64_t calls = job.warm_up + job.iterations;
  if (std::ranges::count(dump, etdump::kExecuteRun, &etdump::Run::name) !=
      calls * static_cast<int64_t>(job.sample_count))
    return dump;
  etdump::Dump timed;
  int64_t call = 0;
  for (const etdump::Run& run : dump) {
    if (run.name != etdump::kExecuteRun || call++ % calls >= job.warm_up) timed.push_back(run);
  }
  return timed;
}

}  // namespace

SampleResults Device::run_samples(const Path& pte, const SampleJob& job, const Path& folder) const {
  const TemporaryFolder staging;
  const Files inputs = write_inputs(job, staging.path());
  const Workspace workspace(adb_);
  const std::string results = workspace.folder() + "/results";
  Words flags = {"--input_list_path",
                 "input_list.txt",
                 "--output_folder_path",
                 results,
                 "--etdump_path",
                 results + "/etdump.etdp",
                 "--method_index",
                 std::to_string(job.method_index),
                 "--warm_up",
                 std::to_string(job.warm_up),
                 "--iteration",
                 std::to_string(job.iterations)};
  if (job.profile) flags.insert(flags.end(), {"--profile_level", "2"});

  const size_t calls = job.sample_count * (job.warm_up + job.iterations);
  // ExecuTorch's runner may be silent until it ends, so it gets a second more for each call.
  const double seconds = adb_.options().timeout_seconds + (uses_executorch() ? static_cast<double>(calls) : 0);
  std::optional<Progress> progress;
  const auto is_step = [&](const std::string& line) {
    if (line != kStepLine) return false;
    // The first step is the loading.
    progress ? progress->step() : void(progress.emplace("Running on the " + place(), calls));
    return true;
  };
  launch(workspace, {{"model.pte", pte}}, inputs, flags, {seconds, calls, is_step});

  uint64_t bytes = 0;
  for (const size_t size : job.output_sizes) bytes += size * job.sample_count;
  const Path pulled = folder / "results";
  remove_all(pulled);
  adb_.pull(results, pulled, bytes);
  SampleResults found = {find_outputs(job, pulled)};
  if (const Path dump = pulled / "etdump.etdp"; exists(dump) && file_size(dump) > 0)
    found.dump = without_warm_up(etdump::read_etdump(dump), job);
  if (const Path speed = pulled / "inference_speed.txt"; exists(speed))
    found.mean_milliseconds =
        std::strtod(std::string(map_file(speed).text()).c_str(), nullptr) / static_cast<double>(job.iterations);
  return found;
}

}  // namespace hexcast::device
