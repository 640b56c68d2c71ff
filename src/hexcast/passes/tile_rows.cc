// The NPU stores activations in tiles of 8 x 8 pixels. A sequence as an image of one row fills an eighth of each tile.

#include <map>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

constexpr int64_t kTileWidth = 8;

/// Returns the number of rows if the shape is that of one sequence, such as [1, rows, channels] or [rows, 1, channels],
/// and else 0.
int64_t row_count(const Shape& shape) {
  if (shape.size() < 2) return 0;
  const int64_t rows = element_count(shape, 0, std::ssize(shape) - 1);
  return rows == *std::max_element(shape.begin(), shape.end() - 1) ? rows : 0;
}

/// Whether the tensor is one matrix, without a batch.
bool is_matrix(Var x) { return x.rank() >= 2 && row_count(x.shape()) == x.size(-2); }

/// Pads or crops the rows, and lays them out in `height` lines of `width`.
Var in_lines(Var x, int64_t before, int64_t height, int64_t width) {
  const int64_t count = std::min(row_count(x.shape()), height * width - before);
  const Var rows = narrow(reshape(x, {-1, x.size(-1)}), 0, 0, count);
  return reshape(pad(rows, {{before, 0}, {height * width - before - count, 0}}), {1, height, width, x.size(-1)});
}

/// Fills the line up with the first rows. After a pad, Qualcomm's compiler would spill a transformer's tensors.
Var in_one_line(Var x, int64_t width) {
  const Var rows = reshape(x, {-1, x.size(-1)});
  return with_rank(concat_encoded({rows, narrow(rows, 0, 0, width - rows.size(0))}, 0), 4);
}

bool is_long_conv1d(const Node& node, const Vars& inputs, int64_t rows) {
  const auto* op = node.as<Conv>();
  if (op == nullptr || !op->channels_last || op->transposed || inputs[0].rank() != 4 || !inputs[1].is_constant() ||
      !is_matrix(inputs[0]) || inputs[1].size(2) > 1 || op->padding[0] > 0)
    return false;
  // The lines cost some copies, which pay only where a single row would crowd the VTCM.
  constexpr int64_t kFewestRows = 512;
  const int64_t fewest_elements = inputs[0].encoding() ? 100'000 : 400'000;
  return rows >= kFewestRows && std::max(rows * inputs[1].size(0), element_count(inputs[0].shape())) >= fewest_elements;
}

/// Each line of the image ends with the rows of the next line that its last windows reach.
Var conv1d_in_lines(Conv op, Vars inputs, int64_t rows) {
  constexpr int64_t kLeastWidth = 32;
  const int64_t stride = op.stride[1];
  const int64_t overlap = op.dilation[1] * (inputs[1].size(3) - 1) + 1 - stride;
  const int64_t width =
      round_up(std::max(kLeastWidth, 2 * divide_up(std::max<int64_t>(overlap, 0), stride)), kTileWidth);
  const int64_t height = divide_up(rows, width);
  const Var lines = in_lines(inputs[0], op.padding[1], height + (overlap > 0 ? 1 : 0), width * stride);
  inputs[0] = narrow(narrow(lines, 1, 0, height), 2, 0, width * stride + std::min<int64_t>(overlap, 0));
  if (overlap > 0) inputs[0] = concat_encoded({inputs[0], narrow(narrow(lines, 1, 1, height), 2, 0, overlap)}, 2);
  op.stride[0] = 1;
  op.padding[1] = 0;
  return lines.builder().add(op, inputs);
}

class RowTiler {
 public:
  RowTiler(const Graph& graph, Tiled tiled) : graph_(graph), uses_(graph), tiled_(tiled) {}

  Replacement operator()(const Node& node, const Vars& inputs) {
    constexpr int64_t kFewestRows = 32;
    const Type& type = graph_.type(node.outputs[0]);
    const int64_t rows = row_count(type.shape);
    if (rows < kFewestRows || type.dtype != DType::F32 || node.placement == Unit::Cpu) return {};
    if (tiled_ == Tiled::InOneLine && (rows < kLongSequence || rows % kTileWidth == 0)) return {};
    const std::optional<Var> image = computed_as_image(node, inputs, rows);
    if (!image) return {};
    if (!image->encoding()) image->builder().set_encoding(*image, type.encoding);
    images_.emplace(node.outputs[0], *image);
    // Where all readers take the image, this is dead code.
    return reshape(narrow(merge_axes(*image, 0, 3), 0, 0, rows), type.shape);
  }

 private:
  /// The rows that fill up the last line hold arbitrary values, which no op mixes with the others.
  Var image_of(ValueId id, Var x, int64_t width) {
    const auto known = images_.find(id);
    if (known != images_.end() && known->second.size(2) == width) return known->second;
    const int64_t rows = row_count(x.shape());
    if (rows == 1) return reshape(x, {1, 1, 1, x.size(-1)});
    const Var image =
        tiled_ == Tiled::InOneLine ? in_one_line(x, width) : in_lines(x, 0, divide_up(rows, width), width);
    return images_.insert_or_assign(id, image).first->second;
  }

  std::optional<Var> computed_as_image(const Node& node, Vars inputs, int64_t rows) {
    if (is_long_conv1d(node, inputs, rows)) return conv1d_in_lines(*node.as<Conv>(), inputs, rows);
    Builder& builder = inputs[0].builder();
    const auto given = std::ranges::find_if(node.inputs, [&](ValueId id) { return images_.contains(id); });
    const bool may_begin = tiled_ != Tiled::Convolutions && (node.as<MatMul>() != nullptr || node.traits().is_rowwise);
    const int64_t first_width = tiled_ == Tiled::InOneLine ? round_up(rows, kTileWidth) : kTileWidth;
    const int64_t width = given == node.inputs.end() || may_begin ? first_width : images_.at(*given).size(2);
    const auto first = [&] { return image_of(node.inputs[0], inputs[0], width); };
    const auto take_all = [&] {
      for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = image_of(node.inputs[i], inputs[i], width);
    };
    const int64_t last_axis = inputs[0].rank() - 1;

    if (may_begin && node.as<MatMul>() != nullptr && is_matrix(inputs[1])) {
      inputs[0] = first();
      inputs[1] = reshape(inputs[1], {inputs[1].size(-2), inputs[1].size(-1)});
      return builder.add(node.op, inputs);
    }
    if (may_begin && node.traits().is_rowwise && node.outputs.size() == 1) {
      inputs[0] = first();
      return builder.add(node.op, inputs);
    }
    // Qualcomm's compiler would keep the lines for a quantized transformer's residual stream, and spill its attention.
    const auto is_rowwise = [](const Node* reader) { return reader->traits().is_rowwise; };
    if (tiled_ == Tiled::Convolutions && std::ranges::any_of(uses_.readers(node.outputs[0]), is_rowwise))
      return std::nullopt;
    // The other ops only carry an image on.
    if (given == node.inputs.end()) return std::nullopt;
    if (is_rearrangement(graph_, node) && node.as<Reshape>() != nullptr && row_count(inputs[0].shape()) == rows)
      return first();
    if (const std::optional<Part> part = sliced_part(graph_, node); part && part->axis == last_axis)
      return narrow(first(), -1, part->begin, part->size);
    if (node.op == Op(Concat{last_axis})) {
      take_all();
      return concat(inputs, -1);
    }
    // The NPU would round the dequantized values to fp16 as it cuts the padding off.
    if (node.as<Requantize>() != nullptr && !graph_.type(node.outputs[0]).encoding) return std::nullopt;
    if (!is_elementwise(node.op) || !std::ranges::all_of(inputs, [](Var x) { return x.dtype() == DType::F32; }))
      return std::nullopt;
    take_all();
    return builder.add(node.op, inputs);
  }

  const Graph& graph_;
  Uses uses_;
  Tiled tiled_;
  /// The images, keyed by the values of the old graph.
  std::map<ValueId, Var> images_;
};

}  // namespace

Graph tile_rows(const Graph& graph, Tiled tiled) { return rewrite(graph, RowTiler(graph, tiled)); }

}  // namespace hexcast::passes
