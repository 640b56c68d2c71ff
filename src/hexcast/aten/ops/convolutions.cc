#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

Results convolution(Call& call) {
  call.ignore({"benchmark", "deterministic", "allow_tf32"});
  const Var weights = call.tensor("weight");
  const int64_t axes = weights.rank() - 2;
  if (axes < 1) fail("needs weights of rank 3 or more");
  Var x = call.self();
  const Ints dilation = call.integers("dilation", axes, {1});

  Ints padding(axes, 0);
  if (call.overload() != "padding") {
    padding = call.integers("padding", axes, {0});
  } else if (call.text("padding") == "same") {
    // If the total padding is odd, the extra row or column goes at the end.
    Ints extra;
    for (int64_t axis = axes - 1; axis >= 0; --axis) {
      const int64_t total = dilation[axis] * (weights.size(axis + 2) - 1);
      padding[axis] = total / 2;
      extra = joined(extra, {0, total % 2});
    }
    x = pad_like_torch(x, extra, "constant");
  }

  Conv conv = {with_height(call.integers("stride", axes, {1}), 1), with_height(padding, 0), with_height(dilation, 1),
               call.integer("groups", 1), call.flag("transposed", call.name().starts_with("conv_transpose"))};
  const Ints output_padding = call.integers("output_padding", axes, {0});
  if (conv.transposed) conv.output_padding = with_height(output_padding, 0);
  return as_images(x, axes, [&](Var images) {
    Vars inputs = {images, axes == 1 ? unsqueeze(weights, 2) : weights};
    if (call.has("bias")) inputs.push_back(call.tensor("bias"));
    return call.builder().add(conv, inputs);
  });
}

/// The sliding blocks of im2col and col2im, over an image that is already padded.
struct Blocks {
  Blocks(Call& call, const Shape& size)
      : kernel(call.integers("kernel_size", 2, {})),
        dilation(call.integers("dilation", 2, {1})),
        padding(call.integers("padding", 2, {0})),
        stride(call.integers("stride", 2, {1})) {
    for (size_t axis = 0; axis < 2; ++axis) {
      padded.push_back(size.at(axis) + 2 * padding[axis]);
      count.push_back(pooled_size(padded[axis], dilation[axis] * (kernel[axis] - 1) + 1, stride[axis], 0, false));
    }
  }

  /// Returns the flat position of each tap of each block, ordered by tap and then by block.
  Ints positions() const {
    const Tensor all = Tensor::of({element_count(padded)}, sequence(0, element_count(padded)));
    const Ints strides = {dilation[0] * padded[1], dilation[1], stride[0] * padded[1], stride[1]};
    return Tensor::from_view(DType::I64, all.bytes(), joined(kernel, count), strides, 0).to_vector<int64_t>();
  }

  Ints widths(int64_t sign) const {
    return {sign * padding[1], sign * padding[1], sign * padding[0], sign * padding[0]};
  }

  Ints kernel;
  Ints dilation;
  Ints padding;
  Ints stride;
  Shape padded;
  Shape count;
};

Results image_to_columns(Call& call) {
  const Var x = call.self();
  const Blocks blocks(call, {x.size(-2), x.size(-1)});
  const Var planes = merge_axes(pad_like_torch(x, blocks.widths(1), "constant"), x.rank() - 2, x.rank());
  const Var columns = gather(planes, -1, indices_of(call.builder(), blocks.positions()));
  return reshape(columns, joined(sub_list(x.shape(), 0, x.rank() - 3), {-1, element_count(blocks.count)}));
}

Results columns_to_image(Call& call) {
  const Var x = call.self();
  const Blocks blocks(call, call.integers("output_size", 2, {}));
  const Ints positions = blocks.positions();
  Taps taps(element_count(blocks.padded));
  for (int64_t i = 0; i < std::ssize(positions); ++i) taps[positions[i]].push_back({i, 1});
  for (std::vector<Tap>& pixel : taps) {
    if (pixel.empty()) pixel.push_back({0, 0});
  }
  const Var planes = resample(reshape(x, {-1, std::ssize(positions)}), 1, taps);
  const Shape shape = joined(joined(sub_list(x.shape(), 0, x.rank() - 2), {-1}), blocks.padded);
  return pad_like_torch(reshape(planes, shape), blocks.widths(-1), "constant");
}

}  // namespace

Operators convolution_operators() {
  return {
      {"convolution _convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d", convolution},
      {"im2col", image_to_columns},
      {"col2im", columns_to_image},
  };
}

}  // namespace hexcast::aten
