// The one table of the NPU's faults. A search for a row's enumerator finds its workaround and its test.

#include "hexcast/passes/npu_faults.h"

#include <algorithm>

#include "hexcast/base/text.h"

namespace hexcast::passes {
namespace {

using enum Fault;

constexpr FaultRow kRows[] = {
    {kMoveCopiesIntegers, "move_copies_integers", "Gather, GatherElements, Reshape, Transpose",
     "The output has another encoding than the input: the integers are copied", "Converts afterwards"},
    {kQuantizeDequantize, "quantize_dequantize", "Quantize",
     "Before a Dequantize: the pair is dropped, with its saturation, and the values go through fp16",
     "Clamps and rounds the floats"},
    {kSkippedSaturation, "skipped_saturation", "Quantize, elementwise ops",
     "Before a Concat or Convert into a wider range: it saturates there, and not in its own encoding",
     "A clamp after the conversion"},
    {kUniformCatConstant, "uniform_cat_constant", "Concat",
     "The last input is a constant with one value, in the output's encoding: it can become 0",
     "Gives the constant an encoding of its own"},
    {kClampIgnoresBounds, "clamp_ignores_bounds", "ReluMinMax", "Quantized, with a bound inside the encoding",
     "A maximum and a minimum"},
    {kFixedOutputEncoding, "fixed_output_encoding", "HardSigmoid, Tanh",
     "A quantized hard sigmoid or a 16-bit tanh has any but one output encoding",
     "Uses that encoding, and converts afterwards"},
    {kFineAveragePool, "fine_average", "PoolAvg2d, ResizeBilinear",
     "16 bits, into a finer encoding than the input's; for a resize, a far finer one",
     "Uses the input's, and converts afterwards"},
    {kFineSoftmaxInput, "fine_softmax_input", "Softmax", "16 bits, with an input scale below 2⁻¹⁸",
     "Converts the input to that scale"},
    {kFineLogSoftmaxOutput, "fine_log_softmax_output", "LogSoftmax", "16 bits, with an output scale below 2⁻¹⁴",
     "Uses that scale, and converts afterwards"},
    {kSoftmaxAt8Bits, "softmax_at_8_bits", "Softmax",
     "8 bits: a flat row is off by 5% or more, and one of a thousand scores becomes 0", "Computes at 16 bits"},
    {kGeluBelowZero, "gelu_below_zero", "Gelu", "16 bits: it gives x / 4096 far below zero, which can cost ViT-B 10 dB",
     "Ends the input's range at -4.25"},
    {kSiluBeforeDequantize, "silu_before_dequantize", "Sigmoid, Multiply",
     "16 bits: x * sigmoid(x) before a Dequantize, from the ninth row on",
     "A maximum after the sigmoid keeps the two apart"},
    {kWideFunctionInput, "wide_function_input", "Atan, Elu, Exp, Gelu", "16 bits, with an input range beyond ±16384",
     "Computes in floats"},
    {kNarrowFunctionInput, "narrow_function_input", "Atan, Ceil, Elu, Sin, Tanh",
     "16 bits, with an input range within ±1/2", "Computes in floats"},
    {kQuantizedLog, "quantized_log", "Log", "16 bits, near zero", "Computes in floats"},
    {kQuantizedPrelu, "quantized_prelu", "Prelu", "16 bits, unless the slope is a constant for each channel",
     "Computes in floats"},
    {kQuantizedZeroOverZero, "quantized_zero_over_zero", "Divide",
     "Quantized: 0 / 0 gives the top of the range, and an epsilon has rounded to 0",
     "Selects 0 where the dividend is 0"},
    {kUnlikeComparison, "unlike_comparison", "Comparisons",
     "Quantized, in two encodings: the finer operand is rounded to the coarser",
     "Moves a constant to the level that gives the same answers; else compares in floats"},
    {kLongQuantizedSum, "long_quantized_sum", "LayerNorm, PoolAvg2d, ReduceMean, ReduceSum, RmsNorm",
     "Quantized, over more than 32768 elements: the sum overflows", "Computes in floats"},

    {kAsymmetricFactor, "asymmetric_factor", "MatMul", "16 x 8 bits, with a second operand that is not symmetric",
     "Converts that operand"},
    {kLargeFactor, "large_factor", "Conv2d, FullyConnected, MatMul", "A 16-bit second operand above 32639",
     "Limits the grid to that", "v73 v79"},
    {kDilatedWideWeights, "dilated_16_bit_weights", "Conv2d", "16-bit weights with dilation", "Zeros between the taps",
     "v73 v79"},
    {kTinyWeights, "tiny_weights", "Conv2d, FullyConnected",
     "16-bit activations, and a channel whose input scale x weight scale / output scale nears 2⁻²⁵",
     "Keeps that ratio at 2⁻²² or more"},
    {kBiasScale, "bias_scale", "Conv2d, FullyConnected",
     "The weights have a scale for each channel, and the bias does not have those of the sums: it is lost or misread",
     "Gives the bias those scales"},
    {kLargeBias, "large_bias", "Conv2d, FullyConnected", "The bias exceeds 2³⁰ at the scale of the sums: it saturates",
     "Gives that channel's weights a coarser scale"},
    {kRunTimeBias, "run_time_bias", "Conv2d, MatMul", "The bias or the weights are given at run time",
     "Adds the bias afterwards"},
    {kRunTimeConvWeights, "run_time_conv_weights", "Conv2d, DepthWiseConv2d",
     "16-bit weights that are given at run time count with 8 bits", "Computes in floats"},
    {kBlockwiseLinear, "blockwise_linear", "FullyConnected", "Blockwise (LPBQ) weights, at many sizes",
     "A 1 x 1 convolution"},
    {kNarrowConv3dWeights, "narrow_conv3d_weights", "Conv3d", "Weights of fewer than 8 bits: the compiler fails",
     "Stores them with 8 bits"},
    {kDeepMatMul, "deep_matmul", "MatMul", "Over 32768 terms in each sum: the compiler runs out of VTCM",
     "Adds up several shorter matmuls"},
    {kFusedActivation, "fused_activation", "Gelu, Sigmoid, Tanh",
     "fp16, after a product: the fused pair loses 10 to 25 dB", "A clamp to fp16's range between them"},
    {kLinearBetweenReshapes, "linear_between_reshapes", "FullyConnected",
     "fp16, between two reshapes that change the last axis: the compiler fails", "A clamp to fp16's range after it"},
    {kConv1dPadding, "conv1d_padding", "Conv2d",
     "fp16, one row whose length is a multiple of 8, with padding over an eighth of it", "Pads first"},
    {kPaddingBeyondKernel, "padding_beyond_kernel", "Conv2d",
     "16 bits, with outputs that see only padding: the compiler fails", "Pads first"},
    {kDepthwiseStride, "depthwise_stride", "DepthWiseConv2d",
     "The stride skips inputs, or the op also multiplies channels", "Stride 1, then a slice"},
    {kDilatedDepthwise, "dilated_depthwise", "DepthWiseConv2d", "It is dilated, and multiplies channels",
     "Zeros between the taps"},
    {kTransposedConv, "transposed_conv", "TransposeConv2d",
     "Groups, outputs that no tap reaches, or quantized weights given at run time",
     "A plain convolution of the spread input"},
    {kAddAfterTransposedConv, "add_after_transposed_conv", "TransposeConv2d",
     "Quantized, before the addition of one value for each channel that is given at run time",
     "A plain convolution of the spread input"},
    {kUnevenAveragePool, "uneven_average_pool", "PoolAvg2d", "Padding, ceil mode or unused inputs",
     "Pads and crops first, and corrects the divisor"},

    {kExpRange, "exp_range", "Exp", "fp16, beyond ±88: the result is ±131,010 or arbitrary", "Clamps the input"},
    {kPoleAtZero, "pole_at_zero", "Log, Rsqrt", "At 0: log gives -7.6 in fp16, and rsqrt gives 12,856 or 0",
     "Selects the end of the range there"},
    {kAtanRange, "atan_range", "Atan", "fp16, beyond ±32768: the result is ±131,010", "Clamps the input"},
    {kNearZero, "near_zero", "Atan, Elu, Sin", "fp16, near 0: the error is 1e-4, however small the result",
     "Selects the start of the Taylor series there"},
    {kLargeAngle, "large_angle", "Cos, Sin", "fp16: the error grows with the angle, to over 1 at 800",
     "The 16-bit op, in the finest of four encodings that holds the angle"},
    {kDivisorRange, "divisor_range", "Divide",
     "fp16: a divisor above 16384 gives 0, and one below 2⁻¹⁶ a wrong quotient",
     "Scales the divisor by a power of two, and then the quotient"},
    {kPowRange, "pow_range", "Power", "fp16, where the result is far outside fp16's range: it is arbitrary",
     "Selects 0 or the largest number there"},
    {kSoftmaxOffset, "softmax_offset", "Softmax", "fp16, on scores near 100: it loses 25 dB",
     "Subtracts the maximum first"},
    {kFp16LogSoftmax, "fp16_log_softmax", "LogSoftmax",
     "fp16, with a score far below the best, or 64 n + 1 scores: the whole row is off", "x - log(sum(exp(x)))"},
    {kCumSum, "cumsum", "CumulativeSum", "It rounds and saturates at every step, so the error grows with the length",
     "A matmul with a triangle of ones; in fp16 beyond 1024 elements"},
    {kRmsNormOfRank4, "rms_norm_of_rank_4", "RmsNorm", "Rank 4, at many shapes", "Makes all rows one matrix"},
    {kInputBeyondFp16, "input_beyond_fp16", "Comparisons, HardSwish, Log, Prelu, Sign",
     "A float32 input beyond ±65504 counts as NaN", "Clamps it first"},

    {kPadBeforeTranspose, "pad_before_transpose", "Pad", "Zeros on the last axis, before a transpose",
     "Pads with one more axis behind"},
    {kEdgePad, "edge_pad", "Pad", "Edge padding, along most axes", "Joins copies of the edge on"},
    {kGatherRowBytes, "gather_row_bytes", "Gather", "Quantized or integer rows of 8, 16 or 32 bytes, for some indices",
     "Makes the rows one element longer"},
    {kLongIndexAxis, "long_index_axis", "Argmax, Argmin, TopK", "Indices from 65,536 on wrap round, or are arbitrary",
     "Searches chunks, and then their winners"},
    {kIntegerComparison, "integer_comparison", "Comparisons",
     "Of two computed int32 tensors with a short last axis, before a select of constants: the compiler fails",
     "Compares a difference with 0"},
    {kCastToInteger, "cast_to_integer", "Cast",
     "From floats to int64 or uint8, also by way of int32: it rounds, where PyTorch truncates",
     "Casts to int32, and keeps the next cast apart from that"},
    {kCastToBool, "cast_to_bool", "Cast", "To booleans", "Compares with zero"},
    {kCastFromBytes, "cast_from_bytes", "Cast", "From uint8 to floats", "Goes through int32"},
    {kLargeIntegerSum, "large_integer_sum", "CumulativeSum, ReduceSum",
     "int32: it adds in float32, which is exact only up to 2²⁴", "Sums the low 8 bits and the rest apart"},
    {kLongInt64Rows, "long_int64_rows", "Cast", "Between int64 and int32, in rows of thousands: it goes through floats",
     "Gives the graph's inputs and outputs short rows"},
};

}  // namespace

std::span<const FaultRow> npu_faults() { return kRows; }

const FaultRow& row_of(Fault fault) { return *std::ranges::find(kRows, fault, &FaultRow::fault); }

std::string fault_table() {
  std::string table = "| Name | Op | Condition | Workaround | Seen on |\n|---|---|---|---|---|\n";
  for (const FaultRow& row : kRows) {
    table += format("| `{}` | {} | {} | {} | QNN {}, {} |\n", row.name, row.op, row.condition, row.workaround,
                    row.release, row.chips);
  }
  return table;
}

}  // namespace hexcast::passes
