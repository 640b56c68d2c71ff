#include "hexcast/pipeline/stored_graph.h"

#include "hexcast/aten/export.h"
#include "hexcast/aten/plain_model.h"
#include "hexcast/base/error.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/passes/passes.h"

namespace hexcast::pipeline {

void save_graph(const Path& path, const ir::Graph& graph) {
  formats::write_pt2(path, aten::export_program(aten::plain_model(graph)));
}

void release_constants(const ir::Graph& graph) {
  for (const ir::Value& value : graph.values) {
    if (value.data) value.data->bytes().release_pages();
  }
}

ir::Graph load_graph(const Path& path) {
  const torch::Program program = formats::read_pt2(path);
  return with_context(path.string(), [&] {
    return passes::absorb_quantization(passes::fold_constants(aten::import_program(program).graph));
  });
}

}  // namespace hexcast::pipeline
