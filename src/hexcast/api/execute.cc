#include "hexcast/api/session.h"
#include "hexcast/formats/torch/tensor_file.h"

namespace hexcast {

ExecuteResult execute(const ExecuteOptions& options) {
  const std::unique_ptr<api::Session> session = api::open_session(options.model, options.qnn);
  const formats::InputList list(options.input_list, session->inputs(), options.preprocessing);
  ExecuteResult result = {session->place(), list.size(), {}};
  Progress progress("Running on the " + session->place(), list.size());
  for (size_t sample = 0; sample < list.size(); ++sample) {
    const Tensors inputs = list.read(sample);
    const Tensors outputs = with_context(list.describe(sample), [&] { return session->run(inputs); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      result.files.push_back(options.output_folder / format("output_{}_{}.pt", sample, i));
      formats::write_torch_tensor(result.files.back(), outputs[i]);
    }
    progress.step();
  }
  return result;
}

}  // namespace hexcast
