#include "hexcast/kernels/integer_convolution.h"

#include <bit>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/integer_convolution.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

auto level_kernel(bool has_quads) { return has_quads ? store_levels<uint8_t> : store_levels<int16_t>; }

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {
namespace {

/// A convolution whose image has a few channels in each 32-bit element. Each group's channels fill whole elements.
class IntegerConvolution {
 public:
  IntegerConvolution(const WindowShape& shape, const Tensor& weights, std::span<const float> scales, int64_t groups,
                     InputLevels input)
      : has_quads_(input.highest - input.lowest <= UINT8_MAX && active_instruction_set() == InstructionSet::Avx512Vnni),
        groups_(groups),
        group_inputs_(shape.channels / groups),
        group_elements_(divide_up(group_inputs_, has_quads_ ? 4 : 2)),
        input_scale_(input.scale),
        zero_(has_quads_ ? -input.lowest : std::clamp(0, INT16_MIN - input.lowest, INT16_MAX - input.highest)),
        windows_(with_channels(shape, groups * group_elements_)),
        segments_(windows_.segments(groups)) {
    has_quads_ ? pack<int8_t>(weights) : pack<int16_t>(weights);
    for (const float scale : scales) scales_.push_back(scale * input.scale);
  }

  void operator()(const float* x, const Epilogue& epilogue, float* y) const {
    const float* padded = windows_.pad(to_elements(x), zero_element());
    const int64_t outputs = std::ssize(scales_);
    const Dequantization integers = {has_quads_ ? Elements::Quads : Elements::Pairs, scales_.data(), nullptr, zero_,
                                     weight_sums_.data()};
    parallel_for(groups_, 1, [&](int64_t group, int64_t) {
      const Rows rows = {padded + group * group_elements_, std::ssize(windows_.starts()), windows_.starts(), segments_};
      const int64_t column = group * outputs / groups_;
      gemm(rows, packed_[group], epilogue.from_column(column), y + column, outputs, integers.from(0, column));
    });
  }

 private:
  static WindowShape with_channels(WindowShape shape, int64_t channels) {
    shape.channels = channels;
    return shape;
  }

  template <class Integer>
  void pack(const Tensor& weights) {
    const int64_t outputs = weights.shape()[0];
    const int64_t taps = element_count(windows_.shape().kernel);
    const int64_t depth = taps * group_elements_;
    const int64_t padded_inputs = group_elements_ * sizeof(float) / sizeof(Integer);
    Bytes by_tap = Bytes::allocate(outputs * depth * sizeof(float));
    weight_sums_.resize(outputs);
    parallel_for(outputs, grain_for(depth), [&](int64_t begin, int64_t end) {
      const int64_t inputs = group_inputs_;
      for (int64_t output = begin; output < end; ++output) {
        const int8_t* from = &weights.values<int8_t>()[output * inputs * taps];
        Integer* to = reinterpret_cast<Integer*>(by_tap.mutable_data()) + output * taps * padded_inputs;
        int32_t sum = 0;
        for (int64_t tap = 0; tap < taps; ++tap, to += padded_inputs) {
          for (int64_t i = 0; i < inputs; ++i) {
            to[i] = Integer{from[i * taps + tap]};
            sum += to[i];
          }
          std::fill(to + inputs, to + padded_inputs, 0);
        }
        weight_sums_[output] = sum;
      }
    });
    for (int64_t first = 0; first < outputs; first += outputs / groups_) {
      const float* elements = reinterpret_cast<const float*>(by_tap.data()) + first * depth;
      packed_.emplace_back(depth, outputs / groups_).pack(elements, 1, depth);
    }
  }

  float zero_element() const {
    const auto zero = static_cast<uint32_t>(static_cast<uint16_t>(zero_));
    return std::bit_cast<float>(zero * (has_quads_ ? 0x01010101U : 0x00010001U));
  }

  /// The result is valid until this thread converts again.
  const float* to_elements(const float* x) const {
    const WindowShape& shape = windows_.shape();
    const int64_t rows = shape.batch * element_count(shape.input_size) * groups_;
    thread_local Scratch scratch;
    float* const elements = scratch.floats(rows * group_elements_);
    const auto store_row = HEXCAST_DISPATCH(level_kernel)(has_quads_);
    const auto factor = static_cast<float>(1.0 / input_scale_);
    parallel_for(rows, grain_for(group_inputs_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        store_row(x + row * group_inputs_, group_inputs_, factor, static_cast<float>(zero_),
                  elements + row * group_elements_);
      }
    });
    return elements;
  }

  bool has_quads_;
  int64_t groups_;
  int64_t group_inputs_;
  int64_t group_elements_;
  float input_scale_;
  /// The integer that stands for an input of 0.
  int32_t zero_;
  Windows windows_;
  Ints segments_;
  std::vector<PackedMatrix> packed_;
  std::vector<int32_t> weight_sums_;
  std::vector<float> scales_;
};

}  // namespace

Product prepare_integer_convolution(const WindowShape& shape, const Tensor& weights, std::span<const float> scales,
                                    int64_t groups, InputLevels input) {
  return IntegerConvolution(shape, weights, scales, groups, input);
}

}  // namespace hexcast::kernels
#endif
