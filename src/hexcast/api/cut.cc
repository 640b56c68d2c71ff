#include "hexcast/onnx/cut.h"

#include "hexcast/api/common.h"
#include "hexcast/base/output_folder.h"
#include "hexcast/formats/onnx/file.h"

namespace hexcast {

CutResult cut(const CutOptions& options) {
  if (options.inputs.empty() && options.outputs.empty())
    throw UsageError(format("name the tensors to cut at, with {} or {}", spelled("inputs"), spelled("outputs")));
  if (!onnx::is_onnx(options.model))
    fail("{}: is not an ONNX model; cut a PyTorch model before you export it", options.model.string());
  const std::string name = options.model.path.stem().string() + "_cut.onnx";
  const std::string data_name = name + ".data";
  const std::vector<Path> sources = api::files_of(options.model);
  OutputFolder folder(options.output_folder, {.names = {name, data_name}}, sources);
  const onnx::Model whole = onnx::read_model(options.model);
  const onnx::Model part = with_context(
      options.model.string(), [&] { return onnx::cut_model(whole, options.inputs, options.outputs, options.shapes); });
  onnx::write_model(folder.stage(name, sources), part, [&] { return folder.stage(data_name, sources); });
  CutResult result = {folder.path(name), part.graph.nodes.size(), api::infos_of(onnx::inputs_of(part.graph)),
                      api::infos_of(part.graph.outputs)};
  folder.commit();
  return result;
}

}  // namespace hexcast
