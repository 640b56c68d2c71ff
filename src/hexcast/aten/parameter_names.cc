#include "hexcast/aten/spellings.h"
#include "hexcast/base/text.h"

namespace hexcast::aten {
namespace {

/// Every parameter that has no default, in PyTorch's schemas of the operators that import knows.
constexpr std::string_view kRequired =
    "C HxW N abs align_corners allow_tf32 alpha angle averaging_const axis axis0 axis1 batch1 batch2 batch_first "
    "batch_sizes benchmark beta bias bidirectional boundaries ch_axis chunks compute_mode condition cudnn_enabled "
    "data destination deterministic device dilation dim dim0 dim1 dimension dims dims_other dims_self "
    "downscale_factor dropout dtype element elements end eps equation exponent fake_quant_enabled fake_quant_on fill "
    "fill_value forward g grid group groups half_to_float has_biases hx imag include_last_offset index indices input "
    "input1 input2 interpolation_mode k keepdim kernel_size key last_dim_size length m mask mat mat1 mat2 max min "
    "mode momentum n n_fft noise normalization normalized_shape num_groups num_layers observer_on offsets onesided "
    "ord other out_dtype output_padding output_size p pad padding padding_idx padding_mode params per_sample_weights "
    "periodic quant_max quant_min query real reduce repeats running_max running_mean running_min running_var s scale "
    "scale_factors scale_grad_by_freq scales sections self shape shifts size sizes sorted_sequence source sparse "
    "split_size split_sizes src start step steps stride target tensor tensor1 tensor2 tensor_indices_or_sections "
    "tensors test_element test_elements theta threshold train training transposed upscale_factor use_input_stats v "
    "value values vec vec1 vec2 w_hh w_ih weight window_length x x1 x2 y zero_point zero_points";

}  // namespace

std::vector<std::string> parameter_names(std::string_view target) {
  if (!has_spelling(target)) return split(kRequired, ' ');
  std::vector<std::string> names;
  for (const Spelling::Parameter& parameter : spelling_of(target).parameters) names.push_back(parameter.name);
  return names;
}

}  // namespace hexcast::aten
