// Qualcomm's compiler merges pads, slices, cats and reshapes with their neighbours, and often wrongly. A barrier, which
// is an op between the two that changes no value, prevents that.

#include "hexcast/compiler/operand.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::Fault;
using Predicate = std::function<bool(const Node&)>;

template <class... Ops>
bool is_any_of(const Node& node) {
  return (... || (node.as<Ops>() != nullptr));
}

/// Whether the compiler merges the pad correctly into this convolution or pool, as it does TensorFlow's "same" padding.
bool fits_window(const Graph& graph, const Pad& op, const Shape& image, const Node& reader) {
  const auto* conv = reader.as<Conv>();
  const auto* pool = reader.as<Pool>();
  if (pool == nullptr && (conv == nullptr || conv->transposed)) return false;
  if (op.before.front() + op.after.front() + op.before.back() + op.after.back() > 0) return false;
  if (op.mode != Pad::Mode::Constant) return true;

  constexpr int64_t kLargestPool = 5;
  const bool is_thin = std::count(image.begin() + 1, image.end(), 1) > 0;
  if (pool != nullptr && (std::ranges::max(pool->kernel) > kLargestPool || is_thin)) return false;
  for (size_t axis = 1; axis + 1 < image.size(); ++axis) {
    const size_t i = axis - 1;
    const int64_t own = conv != nullptr ? conv->padding[i] : pool->padding[i];
    const int64_t widest = conv != nullptr ? (graph.type(reader.inputs[1]).shape[i + 2] - 1) * conv->dilation[i]
                                           : (pool->kernel[i] - 1) / 2;
    if (op.before[axis] > 0 && own + op.before[axis] > widest) return false;
    if (op.after[axis] > 0 && conv != nullptr && own + op.after[axis] > widest) return false;
  }
  return true;
}

/// Tells, for the op of a node, whether its result needs a barrier.
class NeedsBarrier {
 public:
  NeedsBarrier(const Lowering& lowering, const Node& node)
      : lowering_(lowering), graph_(lowering.graph()), node_(node), result_(graph_.type(node.outputs[0])) {}

  bool operator()(const Pad& op) const {
    if (!lowering_.avoids(Fault::kMergedPad)) return false;
    const auto takes_rows = [](const Node& reader) { return is_any_of<MatMul>(reader) || reader.traits().is_rowwise; };
    if (has_reader(is_any_of<Slice, Reduce>) || (result_.encoding && reaches(takes_rows))) return true;
    const Shape& image = graph_.type(node_.inputs[0]).shape;
    return reaches_window() && has_reader([&](const Node& reader) { return !fits_window(graph_, op, image, reader); });
  }

  bool operator()(const Slice& op) const {
    const bool crops_start = std::any_of(op.begin.begin(), op.begin.end() - 1, std::identity());
    return crops_start && reaches_window() && lowering_.avoids(Fault::kMergedCrop);
  }

  bool operator()(const Concat& op) const {
    const bool joins_rows = op.axis > 0 && op.axis < result_.rank() - 2;
    if (joins_rows && reaches_window() && lowering_.avoids(Fault::kMergedCat)) return true;
    const int64_t length = result_.shape[op.axis];
    const auto crops_two_axes = [&](const Node& reader) {
      const auto* slice = reader.as<Slice>();
      return slice != nullptr && slice->size[op.axis] < length &&
             with_item(slice->size, op.axis, length) != result_.shape;
    };
    return has_reader(crops_two_axes) && lowering_.avoids(Fault::kCropOfCat);
  }

  bool operator()(const Tile&) const {
    const auto rescales = [&](const Node& reader) {
      return is_any_of<Concat>(reader) && graph_.type(reader.outputs[0]).encoding != result_.encoding;
    };
    return result_.encoding && reaches(rescales) && lowering_.avoids(Fault::kTileBeforeCat);
  }

  bool operator()(const Conv&) const {
    const bool has_tall_kernel = graph_.type(node_.inputs[1]).shape[2] > 1;
    return !result_.encoding && result_.shape[1] == 1 && has_tall_kernel && has_reader(is_any_of<Reshape>) &&
           lowering_.avoids(Fault::kReshapeOfOneRow);
  }

  bool operator()(const auto&) const { return false; }

 private:
  bool has_reader(const Predicate& predicate) const {
    return std::ranges::any_of(lowering_.uses().readers(node_.outputs[0]),
                               [&](const Node* reader) { return predicate(*reader); });
  }

  /// Whether such a node reads the value, perhaps after the ops that the compiler looks through.
  bool reaches(const Predicate& predicate, ValueId id) const {
    return std::ranges::any_of(lowering_.uses().readers(id), [&](const Node* reader) {
      return is_any_of<Reshape, Requantize>(*reader) ? reaches(predicate, reader->outputs[0]) : predicate(*reader);
    });
  }
  bool reaches(const Predicate& predicate) const { return reaches(predicate, node_.outputs[0]); }
  bool reaches_window() const { return reaches(is_any_of<Conv, Pool, Pad>); }

  const Lowering& lowering_;
  const Graph& graph_;
  const Node& node_;
  const Type& result_;
};

}  // namespace

void add_barrier_if_needed(Lowering& lowering, const Node& node) {
  const ValueId result = node.outputs[0];
  const Type& type = lowering.graph().type(result);
  if (!is_float(type.dtype) || !std::visit(NeedsBarrier(lowering, node), node.op)) return;
  const Operand x = operand_of(lowering, result);
  // The compiler drops a quantized clamp or a conversion that changes nothing, but keeps a maximum.
  const Operand same = type.encoding ? emit("ElementWiseMaximum", {x, number_like(x, type.encoding->lowest())})
                                     : clamped(x, -kLargestHalf, kLargestHalf);
  lowering.redirect(result, same.id);
}

}  // namespace hexcast::compiler
