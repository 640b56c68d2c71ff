#include "hexcast/passes/passes.h"

#include <array>

#include "hexcast/base/error.h"

namespace hexcast::passes {
namespace {

const Pass kFoldConstants = {"fold_constants", fold_constants};
const Pass kRemoveNoOps = {"remove_no_ops", remove_no_ops};
const Pass kMergeDuplicates = {"merge_duplicates", merge_duplicates};

}  // namespace

std::vector<Pass> simplifying_passes() {
  return {
      kFoldConstants,
      Pass{"absorb_quantization", absorb_quantization},
      kRemoveNoOps,
      kMergeDuplicates,
      Pass{"scale_before_byte_products", scale_before_byte_products},
      Pass{"fuse_norms", fuse_norms},
      Pass{"fuse_activations", fuse_activations},
      Pass{"fold_into_weights", fold_into_weights},
      kFoldConstants,
      kRemoveNoOps,
  };
}

std::vector<Pass> legalizing_passes(Workarounds workarounds) {
  const auto with_workarounds = [=](auto pass) {
    return [=](const ir::Graph& graph) { return pass(graph, workarounds); };
  };
  return {
      Pass{"drop_dynamic_rounding", drop_dynamic_rounding},
      Pass{"bypass_cats", bypass_cats},
      Pass{"test_masks_directly", test_masks_directly},
      Pass{"keep_integers", keep_integers},
      Pass{"stabilize_logs", stabilize_logs},
      Pass{"add_conversions", with_workarounds(add_conversions)},
      Pass{"repair_encodings", repair_encodings},

      Pass{"replace_missing_ops", with_workarounds(replace_missing_ops)},
      Pass{"expand_grid_samples", expand_grid_samples},
      Pass{"regularize_windows", with_workarounds(regularize_windows)},
      Pass{"lower_ranks", lower_ranks},
      kFoldConstants,
      kRemoveNoOps,
      kMergeDuplicates,
  };
}

std::vector<Pass> layout_passes() { return {Pass{"choose_layouts", choose_layouts}, kFoldConstants}; }

ir::Graph run_pass(const ir::Graph& graph, const Pass& pass) {
  ir::Graph result = pass.run(graph);
  if (context().on_pass) context().on_pass(pass.name, to_string(result));
  with_context(format("internal error after {}", pass.name), [&] { ir::verify(result); });
  return result;
}

ir::Graph run_passes(ir::Graph graph, std::span<const Pass> passes) {
  for (const Pass& pass : passes) graph = run_pass(graph, pass);
  return graph;
}

ir::Graph lay_out(ir::Graph graph) {
  Context unseen = context();
  unseen.on_pass = nullptr;
  const ContextScope scope(unseen);
  return run_passes(std::move(graph), layout_passes());
}

}  // namespace hexcast::passes
