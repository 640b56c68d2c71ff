#include "hexcast/passes/passes.h"

#include <array>

#include "hexcast/base/error.h"

namespace hexcast::passes {
namespace {

constexpr Pass kFoldConstants = {"fold_constants", fold_constants};
constexpr Pass kRemoveNoOps = {"remove_no_ops", remove_no_ops};
constexpr Pass kMergeDuplicates = {"merge_duplicates", merge_duplicates};

}  // namespace

std::span<const Pass> simplifying_passes() {
  static constexpr std::array kPasses = {
      kFoldConstants,
      Pass{"absorb_quantization", absorb_quantization},
      kRemoveNoOps,
      kMergeDuplicates,
      Pass{"fuse_norms", fuse_norms},
      Pass{"fuse_activations", fuse_activations},
      Pass{"fold_into_weights", fold_into_weights},
      kFoldConstants,
      kRemoveNoOps,
  };
  return kPasses;
}

std::span<const Pass> legalizing_passes() {
  static constexpr std::array kPasses = {
      Pass{"replace_missing_ops", replace_missing_ops},
      Pass{"expand_grid_samples", expand_grid_samples},
      Pass{"regularize_windows", regularize_windows},
      Pass{"lower_ranks", lower_ranks},
      kFoldConstants,
      kRemoveNoOps,
      kMergeDuplicates,
  };
  return kPasses;
}

std::span<const Pass> layout_passes() {
  static constexpr std::array kPasses = {Pass{"choose_layouts", choose_layouts}, kFoldConstants};
  return kPasses;
}

ir::Graph run_passes(ir::Graph graph, std::span<const Pass> passes) {
  for (const Pass& pass : passes) {
    graph = pass.run(graph);
    with_context(format("internal error after {}", pass.name), [&] { ir::verify(graph); });
  }
  return graph;
}

}  // namespace hexcast::passes
