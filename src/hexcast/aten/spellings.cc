#include "hexcast/aten/spellings.h"

#include <map>

#include "hexcast/aten/operators.h"
#include "hexcast/base/text.h"

namespace hexcast::aten {
namespace {

struct Row {
  std::string_view target;
  std::string_view kernel;
  /// Parameters after "*" are keyword-only. A leading "-" marks a parameter that the kernel lacks.
  std::string_view parameters;
};

// An operator of one tensor whose kernel is NAME.out needs no row, nor does one whose import says `written_as`.
const std::initializer_list<Row> kRows = {
    {"add.Tensor", "add.out", "self other * alpha"},
    {"sub.Tensor", "sub.out", "self other * alpha"},
    {"mul.Tensor", "mul.out", "self other"},
    {"div.Tensor", "div.out", "self other"},
    {"floor_divide", "floor_divide.out", "self other"},
    {"pow.Tensor_Tensor", "pow.Tensor_Tensor_out", "self exponent"},
    {"maximum", "maximum.out", "self other"},
    {"minimum", "minimum.out", "self other"},
    {"bitwise_and.Tensor", "bitwise_and.Tensor_out", "self other"},
    {"bitwise_or.Tensor", "bitwise_or.Tensor_out", "self other"},
    {"bitwise_xor.Tensor", "bitwise_xor.Tensor_out", "self other"},
    {"eq.Tensor", "eq.Tensor_out", "self other"},
    {"ne.Tensor", "ne.Tensor_out", "self other"},
    {"lt.Tensor", "lt.Tensor_out", "self other"},
    {"le.Tensor", "le.Tensor_out", "self other"},
    {"gt.Tensor", "gt.Tensor_out", "self other"},
    {"ge.Tensor", "ge.Tensor_out", "self other"},
    {"prelu", "", "self weight"},
    {"_prelu_kernel", "", "self weight"},
    {"hardsigmoid", "", "self"},
    {"hardswish", "", "self"},
    {"elu", "elu.out", "self alpha scale input_scale"},
    {"gelu", "gelu.out", "self * approximate"},
    {"clamp", "clamp.out", "self min max"},
    {"where.self", "where.self_out", "condition self other"},
    {"_to_copy", "_to_copy.out", "self * -dtype non_blocking memory_format"},
    {"clone", "clone.out", "self * memory_format"},
    {"reshape", "view_copy.out", "self shape"},
    {"permute", "permute_copy.out", "self dims"},
    {"slice.Tensor", "slice_copy.Tensor_out", "self dim start end step"},
    {"flip", "flip.out", "self dims"},
    {"repeat", "repeat.out", "self repeats"},
    {"cat", "cat.out", "tensors dim"},
    {"constant_pad_nd", "constant_pad_nd.out", "self pad value"},
    {"reflection_pad2d", "reflection_pad2d.out", "self padding"},
    {"replication_pad2d", "replication_pad2d.out", "self padding"},
    {"index_select", "index_select.out", "self dim index"},
    {"gather", "gather.out", "self dim index * sparse_grad"},
    {"scatter.src", "scatter.src_out", "self dim index src"},
    {"scatter_add", "scatter_add.out", "self dim index src"},
    {"scatter_reduce.two", "", "self dim index src reduce"},
    {"convolution", "convolution.out", "input weight bias stride padding dilation transposed output_padding groups"},
    {"linear", "linear.out", "input weight bias"},
    {"mm", "mm.out", "self mat2"},
    {"bmm", "bmm.out", "self mat2"},
    {"matmul", "", "self other"},
    {"max_pool2d", "", "self kernel_size stride padding dilation ceil_mode"},
    {"max_pool3d", "", "self kernel_size stride padding dilation ceil_mode"},
    {"avg_pool2d", "avg_pool2d.out", "self kernel_size stride padding ceil_mode count_include_pad divisor_override"},
    {"avg_pool3d", "", "self kernel_size stride padding ceil_mode count_include_pad divisor_override"},
    {"upsample_nearest2d.vec", "upsample_nearest2d.vec_out", "input output_size scale_factors"},
    {"upsample_bilinear2d.vec", "upsample_bilinear2d.vec_out", "input output_size align_corners scale_factors"},
    {"pixel_shuffle", "pixel_shuffle.out", "self upscale_factor"},
    {"pixel_unshuffle", "pixel_unshuffle.out", "self downscale_factor"},
    {"grid_sampler_2d", "grid_sampler_2d.out", "input grid interpolation_mode padding_mode align_corners"},
    {"grid_sampler_3d", "", "input grid interpolation_mode padding_mode align_corners"},
    {"sum.dim_IntList", "sum.IntList_out", "self dim keepdim * dtype"},
    {"mean.dim", "mean.out", "self dim keepdim * dtype"},
    {"amax", "amax.out", "self dim keepdim"},
    {"amin", "amin.out", "self dim keepdim"},
    {"argmax", "argmax.out", "self dim keepdim"},
    {"argmin", "argmin.out", "self dim keepdim"},
    {"cumsum", "cumsum.out", "self dim * dtype"},
    {"topk", "topk.values", "self k dim largest sorted"},
    {"_softmax", "_softmax.out", "self dim half_to_float"},
    {"_log_softmax", "_log_softmax.out", "self dim half_to_float"},
    {"layer_norm", "", "input normalized_shape weight bias eps"},
    {"rms_norm", "", "input normalized_shape weight eps"},
    {"quantized_decomposed.quantize_per_tensor", "", "input scale zero_point quant_min quant_max dtype"},
    {"quantized_decomposed.dequantize_per_tensor", "", "input scale zero_point quant_min quant_max dtype"},
    {"quantized_decomposed.dequantize_per_channel", "", "input scales zero_points axis quant_min quant_max dtype"},

    // hexcast never writes the operators below. It only reads them from the CPU parts of files that ExecuTorch built.
    {"add.Scalar", "add.Scalar_out", "self other alpha"},
    {"sub.Scalar", "sub.Scalar_out", "self other alpha"},
    {"mul.Scalar", "mul.Scalar_out", "self other"},
    {"div.Scalar", "div.Scalar_out", "self other"},
    {"div.Tensor_mode", "div.out_mode", "self other rounding_mode"},
    {"pow.Tensor_Scalar", "pow.Tensor_Scalar_out", "self exponent"},
    {"remainder.Tensor", "remainder.Tensor_out", "self other"},
    {"fmod.Tensor", "fmod.Tensor_out", "self other"},
    {"atan2", "atan2.out", "self other"},
    {"eq.Scalar", "eq.Scalar_out", "self other"},
    {"ne.Scalar", "ne.Scalar_out", "self other"},
    {"lt.Scalar", "lt.Scalar_out", "self other"},
    {"le.Scalar", "le.Scalar_out", "self other"},
    {"gt.Scalar", "gt.Scalar_out", "self other"},
    {"ge.Scalar", "ge.Scalar_out", "self other"},
    {"logical_and", "logical_and.out", "self other"},
    {"logical_or", "logical_or.out", "self other"},
    {"logical_xor", "logical_xor.out", "self other"},
    {"hardtanh", "hardtanh.out", "self min_val max_val"},
    {"leaky_relu", "leaky_relu.out", "self negative_slope"},
    {"masked_fill.Scalar", "masked_fill.Scalar_out", "self mask value"},
    {"dim_order_ops._to_dim_order_copy", "dim_order_ops::_to_dim_order_copy.out", "self non_blocking dim_order"},
    {"dim_order_ops._clone_dim_order", "dim_order_ops::_clone_dim_order.out", "self non_blocking dim_order"},
    {"view", "executorch_prim::et_view.default", "self size"},
    {"copy", "copy.out", "self src non_blocking"},
    {"expand", "expand_copy.out", "self size implicit"},
    {"select.int", "select_copy.int_out", "self dim index"},
    {"squeeze.dims", "squeeze_copy.dims_out", "self dim"},
    {"unsqueeze", "unsqueeze_copy.out", "self dim"},
    {"split_with_sizes", "split_with_sizes_copy.out", "self split_sizes dim"},
    {"slice_scatter", "slice_scatter.out", "self src dim start end step"},
    {"as_strided", "as_strided_copy.out", "self size stride storage_offset"},
    {"index.Tensor", "index.Tensor_out", "self indices"},
    {"index_put", "index_put.out", "self indices values accumulate"},
    {"scatter.value", "scatter.value_out", "self dim index value"},
    {"embedding", "embedding.out", "weight indices padding_idx scale_grad_by_freq sparse"},
    {"arange.start_step", "arange.start_out", "start end step"},
    {"full", "full.out", "size fill_value"},
    {"full_like", "full_like.out", "self fill_value memory_format"},
    {"scalar_tensor", "scalar_tensor.out", "s"},
    {"addmm", "addmm.out", "self mat1 mat2 beta alpha"},
    {"any.dim", "any.out", "self dim keepdim"},
    {"max.dim", "max.dim_max", "self dim keepdim"},
    {"min.dim", "min.dim_min", "self dim keepdim"},
    {"var.correction", "var.correction_out", "self dim correction keepdim"},
    {"max_pool2d_with_indices", "max_pool2d_with_indices.out", "self kernel_size stride padding dilation ceil_mode"},
    {"native_layer_norm", "native_layer_norm.out", "input normalized_shape weight bias eps"},
    {"native_group_norm", "native_group_norm.out", "input weight bias N C HxW group eps"},
    {"_native_batch_norm_legit_no_training", "_native_batch_norm_legit_no_training.out",
     "input weight bias running_mean running_var momentum eps"},
};

std::string full_target(std::string_view name) {
  const bool has_namespace = name.starts_with("quantized_decomposed.") || name.starts_with("dim_order_ops.");
  const std::string target = (has_namespace ? "" : "aten.") + std::string(name);
  return split(target, '.').size() == 2 ? target + ".default" : target;
}

Spelling parse(const Row& row) {
  Spelling spelling = {full_target(row.target)};
  if (const size_t dot = row.kernel.find('.'); dot != std::string_view::npos) {
    spelling.kernel =
        (row.kernel.find("::") == std::string_view::npos ? "aten::" : "") + std::string(row.kernel.substr(0, dot));
    spelling.kernel_overload = row.kernel.substr(dot + 1);
  }
  bool is_keyword = false;
  for (const std::string& word : split(row.parameters, ' ')) {
    if (word == "*") {
      is_keyword = true;
    } else {
      spelling.parameters.push_back({word.substr(word[0] == '-' ? 1 : 0), is_keyword, word[0] != '-'});
    }
  }
  return spelling;
}

/// Returns the table's rows, indexed both by short name and by target.
const std::map<std::string, Spelling, std::less<>>& known_spellings() {
  static const auto known = [] {
    std::map<std::string, Spelling, std::less<>> by_name;
    const auto add = [&](const Row& row) {
      by_name[std::string(row.target)] = by_name[full_target(row.target)] = parse(row);
    };
    std::ranges::for_each(kRows, add);
    for (const Family& family : operator_families()) {
      for (const Operator& each : family.operators) {
        if (!each.parameters.empty()) add({each.names.substr(0, each.names.find(' ')), each.kernel, each.parameters});
      }
    }
    return by_name;
  }();
  return known;
}

}  // namespace

Spelling spelling_of(std::string_view name) {
  if (const auto known = known_spellings().find(name); known != known_spellings().end()) return known->second;
  const std::string plain = split(name.starts_with("aten.") ? name.substr(5) : name, '.').front();
  return parse({plain, plain + ".out", "self"});
}

bool has_spelling(std::string_view target) { return known_spellings().contains(target); }

Spelling spelling_of_kernel(std::string_view kernel, std::string_view overload) {
  for (const auto& [name, spelling] : known_spellings()) {
    if (spelling.kernel == kernel && spelling.kernel_overload == overload) return spelling;
  }
  const std::string plain(kernel.substr(kernel.rfind(':') + 1));
  return parse({plain, format("{}.{}", kernel, overload), "self"});
}

}  // namespace hexcast::aten
