#include "hexcast/quant/samples.h"

#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::quant {

Samples Samples::spread(size_t most) const {
  std::vector<size_t> indices(std::min(most, count));
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = i * count / indices.size();
  return picked(indices);
}

Samples Samples::picked(const std::vector<size_t>& indices) const {
  return {indices.size(), [indices, read = read](size_t index) { return read(indices.at(index)); }};
}

void collect_values(const ir::Graph& graph, const std::vector<ir::ValueId>& ids, const Samples& samples,
                    const std::string& task, const std::function<void(const Tensors&)>& take) {
  if (ids.empty()) return;
  engine::Engine engine(passes::lay_out(ir::with_outputs(graph, ids)));
  Progress progress(task, samples.count);
  for (size_t index = 0; index < samples.count; ++index) {
    take(engine.run(samples.read(index)));
    progress.step();
  }
}

}  // namespace hexcast::quant
