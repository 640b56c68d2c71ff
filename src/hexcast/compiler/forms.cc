#include "hexcast/compiler/forms.h"

#include <array>

#include "hexcast/passes/passes.h"

namespace hexcast::compiler {
namespace {

int64_t npu_bytes_of(const ir::Type& type) {
  return element_count(type.shape) * (type.encoding && type.encoding->grid.bits() <= 8 ? 1 : 2);
}

}  // namespace

bool has_large_kv_cache(const ir::Graph& graph, uint32_t vtcm_mb) {
  const ir::Uses uses(graph);
  const auto source_of = [&](ir::ValueId id) {
    while (uses.producer(id) != nullptr && uses.producer(id)->traits().only_converts) id = uses.producer(id)->inputs[0];
    return id;
  };
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    const ir::Node* join = node.as<ir::MatMul>() != nullptr ? uses.producer(source_of(node.inputs[1])) : nullptr;
    if (join == nullptr || join->as<ir::Concat>() == nullptr ||
        std::ranges::count(graph.inputs, source_of(join->inputs[0])) == 0)
      return false;
    return 2 * npu_bytes_of(graph.type(node.inputs[1])) + npu_bytes_of(graph.type(node.outputs[0])) >
           (int64_t{vtcm_mb} << 20) / 3;
  });
}

std::span<const Form> forms_to_try() {
  static constexpr std::array kForms = {
      Form{},
      Form{.name = "rows as they are", .stacks_rows = false},
      Form{.name = "attention by head", .splits_heads = true},
      Form{.name = "shapes as they are", .is_adaptive = false},
      Form{.name = "linear layers as convolutions", .convolves_linears = true},
      Form{.name = "by head, with convolutions", .convolves_linears = true, .splits_heads = true},
      Form{.name = kLevel2Form, .optimization_level = 2},
      Form{.name = "outputs in long rows", .output_block = {1, 1024}},
      Form{.name = "outputs in short rows", .output_block = {4, 128}},
  };
  return kForms;
}

ir::Graph with_cheap_layouts(const ir::Graph& graph, const qnn::Chip& chip) {
  using namespace passes;
  const int bits = chip.has_16x16() ? 16 : 8;
  std::vector<Pass> list = {
      {"split_linears", split_linears},
      {"fold_factors", fold_factors},
      {"find_group_norms", [=](const ir::Graph& each) { return find_group_norms(each, bits); }},
      {"find_channel_shuffles", find_channel_shuffles},
      {"resample_by_matmuls", [=](const ir::Graph& each) { return resample_by_matmuls(each, bits); }}};
  std::ranges::copy(layout_passes(), std::back_inserter(list));
  list.push_back({"lower_ranks", lower_ranks});
  list.push_back({"split_slow_transposes", split_slow_transposes});
  list.push_back({"remove_no_ops", remove_no_ops});
  return run_passes(graph, list);
}

ir::Graph in_form(ir::Graph graph, const Form& form) {
  using namespace passes;
  std::vector<Pass> list = {{"defer_row_factors", defer_row_factors},
                            {"undilate_strided_floats", undilate_strided_floats}};
  // In fp16, attention is cheaper head by head and on tiles. Quantized, only narrow heads gain. A decoder gains
  // neither.
  constexpr int64_t kNarrowHead = 32;
  const bool chooses = form.is_adaptive && !has_large_kv_cache(graph, 0);
  const bool attends = has_attention(graph);
  const bool is_tiled = chooses && attends && !graph.is_quantized();
  const bool splits_all = form.splits_heads || is_tiled || has_large_kv_cache(graph, form.vtcm_mb);
  if (chooses) {
    if (attends) {
      list.push_back({"hoist_slices", hoist_slices});
      list.push_back({"gather_rows", gather_rows});
    }
    list.push_back({"reorder_pixel_shuffles", reorder_pixel_shuffles});
    list.push_back({"fold_strides", fold_strides});
    list.push_back({"replace_strided_float_pools",
                    [&](const ir::Graph& each) { return replace_strided_float_pools(each, form.workarounds); }});
    list.push_back({"reflect_by_cats", reflect_by_cats});
    list.push_back({"resize_by_matmuls", resize_by_matmuls});
  }
  list.push_back({"widen_depthwise_kernels",
                  [&](const ir::Graph& each) { return widen_depthwise_kernels(each, form.workarounds); }});
  if (form.workarounds.avoid(Fault::kPaddedPoolOfBatch)) list.push_back({"pad_float_max_pools", pad_float_max_pools});
  if (chooses && !splits_all) {
    list.push_back({"regroup_heads", regroup_heads});
    list.push_back({"remove_no_ops", remove_no_ops});
  }
  if (splits_all || chooses) {
    const int64_t widest = splits_all ? INT64_MAX : kNarrowHead;
    // A short sequence gains no time, and the further ops make its binary larger.
    const int64_t fewest_queries = splits_all ? 0 : 32;
    list.push_back({"split_heads", [=](const ir::Graph& each) { return split_heads(each, widest, fewest_queries); }});
    list.push_back({"fold_constants", fold_constants});
  }
  list.push_back({"merge_batches", merge_batches});
  if (chooses) {
    const Tiled tiled = is_tiled ? Tiled::All : Tiled::Convolutions;
    list.push_back({"remove_no_ops", remove_no_ops});
    list.push_back({"tile_rows", [=](const ir::Graph& each) { return tile_rows(each, tiled); }});
    if (attends && !is_tiled) {
      list.push_back({"remove_no_ops", remove_no_ops});
      list.push_back({"tile_rows", [](const ir::Graph& each) { return tile_rows(each, Tiled::InOneLine); }});
    }
    list.push_back({"fold_constants", fold_constants});
  }
  if (form.stacks_rows) list.push_back({"stack_rows", stack_rows});
  if (form.convolves_linears) list.push_back({"convolve_linears", convolve_linears});
  list.push_back({"remove_no_ops", remove_no_ops});
  return run_passes(std::move(graph), list);
}

}  // namespace hexcast::compiler
