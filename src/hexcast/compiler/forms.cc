#include "hexcast/compiler/forms.h"

#include <array>

#include "hexcast/passes/passes.h"

namespace hexcast::compiler {

std::span<const Form> forms_to_try() {
  static constexpr std::array kForms = {
      Form{},
      Form{.name = "rows as they are", .stacks_rows = false},
      Form{.name = "attention by head", .splits_heads = true},
      Form{.name = "linear layers as convolutions", .convolves_linears = true},
      Form{.name = "by head, with convolutions", .convolves_linears = true, .splits_heads = true},
      Form{.name = "optimization level 2", .optimization_level = 2},
  };
  return kForms;
}

ir::Graph with_cheap_layouts(const ir::Graph& graph) {
  using namespace passes;
  std::vector<Pass> list = {{"split_linears", split_linears}, {"fold_factors", fold_factors}};
  std::ranges::copy(layout_passes(), std::back_inserter(list));
  list.push_back({"lower_ranks", lower_ranks});
  list.push_back({"remove_no_ops", remove_no_ops});
  return run_passes(graph, list);
}

ir::Graph in_form(ir::Graph graph, const Form& form) {
  using namespace passes;
  std::vector<Pass> list = {{"defer_row_factors", defer_row_factors}};
  if (form.splits_heads) {
    list.push_back({"split_heads", split_heads});
    list.push_back({"fold_constants", fold_constants});
  } else {
    list.push_back({"merge_batches", merge_batches});
  }
  if (form.stacks_rows) list.push_back({"stack_rows", stack_rows});
  if (form.convolves_linears) list.push_back({"convolve_linears", convolve_linears});
  list.push_back({"remove_no_ops", remove_no_ops});
  return run_passes(std::move(graph), list);
}

}  // namespace hexcast::compiler
