#include "hexcast/onnx/ops/sliding.h"

namespace hexcast::onnx {

Ints per_axis(Call& call, std::string_view name, int64_t count, int64_t least) {
  Ints values = call.integers(name);
  if (values.empty()) values.assign(count, least);
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargestTable; };
  if (std::ssize(values) != count || !std::ranges::all_of(values, fits))
    fail("its {} are {}, but it needs {} of at least {}", name, hexcast::to_string(values), count, least);
  return values;
}

Shape spatial_size(Var x) {
  if (x.rank() < 3)
    fail("needs a batch, channels and at least one more axis, but has {}", hexcast::to_string(x.shape()));
  return sub_list(x.shape(), 2, x.rank());
}

Sliding::Sliding(Call& call, Shape input_size, Shape window)
    : size(std::move(input_size)),
      kernel(std::move(window)),
      stride(per_axis(call, "strides", axes(), 1)),
      dilation(per_axis(call, "dilations", axes(), 1)),
      auto_pad(call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""})) {
  if (size.size() != kernel.size() || element_count(kernel) == 0 || element_count(size) == 0)
    fail("its window {} does not fit the size {}", hexcast::to_string(kernel), hexcast::to_string(size));
  require_table(kernel);
  const Ints pads = per_axis(call, "pads", 2 * axes(), 0);
  before = sub_list(pads, 0, axes());
  after = sub_list(pads, axes(), 2 * axes());
  for (int64_t axis = 0; axis < axes(); ++axis) {
    if (auto_pad == "VALID") split_padding(axis, 0);
    if (!auto_pad.starts_with("SAME")) continue;
    const int64_t covered = (divide_up(size[axis], stride[axis]) - 1) * stride[axis] + span(axis);
    split_padding(axis, std::max<int64_t>(covered - size[axis], 0));
  }
}

void Sliding::split_padding(int64_t axis, int64_t total) {
  before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
  after[axis] = total - before[axis];
}

int64_t Sliding::window_count(int64_t axis, bool ceil_mode) const {
  const int64_t room = size[axis] + before[axis] + after[axis] - span(axis) + (ceil_mode ? stride[axis] - 1 : 0);
  if (room < 0) fail("its window is larger than its input, of {}", hexcast::to_string(size));
  const int64_t count = room / stride[axis] + 1;
  const bool last_starts_in_padding = (count - 1) * stride[axis] >= size[axis] + before[axis];
  return ceil_mode && last_starts_in_padding ? count - 1 : count;
}

Ints Sliding::taps(int64_t axis, int64_t window) const {
  Ints positions;
  for (int64_t tap = 0; tap < kernel[axis]; ++tap)
    positions.push_back(window * stride[axis] + tap * dilation[axis] - before[axis]);
  return positions;
}

}  // namespace hexcast::onnx
