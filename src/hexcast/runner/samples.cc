#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/runner/flags.h"

namespace hexcast::runner {
namespace {

Tensors read_sample(std::string_view line, const std::vector<runtime::Port>& ports) {
  const std::vector<std::string> files = line.empty() ? std::vector<std::string>() : split(line, ' ');
  if (files.size() != ports.size())
    fail("names {}, but the model has {}", count_of(files.size(), "file"), count_of(ports.size(), "input"));
  Tensors sample;
  for (const runtime::Port& port : ports) {
    const std::string& name = files[sample.size()];
    const Bytes file = map_file(name);
    if (file.size() != bytes_for(port.dtype, port.shape))
      fail("{} has {} bytes, which does not match {}", name, file.size(), describe(port.dtype, port.shape));
    // The mapped file is copied, so that no timed call waits for the disk.
    sample.push_back(Tensor(port.dtype, port.shape, file).clone());
  }
  return sample;
}

double mean_milliseconds(const etdump::Dump& dump, size_t sample_count) {
  double total = 0;
  for (const etdump::Run& run : dump) {
    for (const etdump::Event& event : run.events)
      total += event.name == etdump::kWholeMethod ? static_cast<double>(event.length()) / 1e6 : 0;
  }
  return total / static_cast<double>(sample_count);
}

}  // namespace

void run_samples(const Flags& flags) {
  const pte::Program program = pte::read_pte(flags.model_path);
  if (flags.method_index >= program.methods.size()) fail("{}: has no method {}", flags.model_path, flags.method_index);
  std::vector<std::string> lines = split(map_file(flags.input_list_path).text(), '\n');
  if (lines.back().empty()) lines.pop_back();
  if (lines.empty()) fail("{}: lists no sample", flags.input_list_path);

  const platforms::LocalNpu npu = open_npu(program, flags, flags.shared_buffer);
  if (flags.shared_buffer && npu.is_emulated())
    warn("no memory can be shared with the NPU here, so plain buffers are used");
  runtime::Runner runner(program.methods[flags.method_index], platform_of(npu, flags));
  etdump::Dump dump;
  if (npu.is_emulated()) dump.push_back({std::string(etdump::kEmulatorMark)});
  for (size_t sample = 0; sample < lines.size(); ++sample) {
    const Tensors inputs = with_context(format("{}, line {}", flags.input_list_path, sample + 1),
                                        [&] { return read_sample(trim(lines[sample]), runner.inputs()); });
    const Tensors outputs = runner.run_repeatedly(inputs, flags.repeats, dump, [&] { report_step(flags); });
    for (size_t i = 0; i < outputs.size(); ++i)
      write_file(Path(flags.output_folder_path) / format("output_{}_{}.raw", sample, i), outputs[i].bytes().text());
  }
  write_etdump(flags.etdump_path, dump);
  write_file(flags.performance_output_path, format("{}", mean_milliseconds(dump, lines.size())));
}

}  // namespace hexcast::runner
