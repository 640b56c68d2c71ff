#include "hexcast/latency/work.h"

#include "hexcast/base/text.h"

namespace hexcast::latency {
namespace {

using namespace ir;

/// The NPU works on tiles of 8 x 8 pixels and 32 channels, whether a tensor fills them or not.
constexpr int64_t kTileSide = 8;
constexpr int64_t kTileChannels = 32;

double elements_of(const Type& type) { return static_cast<double>(element_count(type.shape)); }

double bytes_of(const Type& type) {
  if (type.encoding && type.encoding->grid.has_blocks()) return elements_of(type) * (0.5 + 1.0 / kBlockSize);
  if (type.encoding) return elements_of(type) * type.encoding->grid.bits() / 8;
  return elements_of(type) * (is_float(type.dtype) ? 2 : static_cast<double>(size_of(type.dtype)));
}

double in_tiles(int64_t count, int64_t tile) { return static_cast<double>(round_up(count, tile)); }

/// The vector unit takes as long for an image of three channels as for one of 32.
double lanes_of(const Type& type) {
  if (type.rank() < 2) return elements_of(type);
  return static_cast<double>(element_count(type.shape, 0, type.rank() - 1)) *
         in_tiles(type.shape.back(), kTileChannels);
}

class WorkCounter {
 public:
  WorkCounter(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), x_(graph.type(node.inputs[0])), y_(graph.type(node.outputs[0])) {}

  Work count(uint32_t vtcm_mb) && {
    if (elements_of(y_) == 0 || elements_of(x_) == 0) return {};
    // A reshape that keeps the rows is a view, and a clamp is part of the op before it.
    const bool keeps_rows = x_.rank() > 0 && y_.rank() > 0 && x_.shape.back() == y_.shape.back();
    if ((node_.as<Reshape>() != nullptr && keeps_rows) || node_.as<Clamp>() != nullptr) return {};
    work_["node"] = 1;
    add_computing();
    add_traffic(vtcm_mb);
    return std::move(work_);
  }

 private:
  void add(std::string_view kind, double amount) {
    const std::optional<Encoding>& encoding = x_.encoding ? x_.encoding : y_.encoding;
    work_[format("{}_{}", kind, !encoding ? "fp16" : (encoding->grid.bits() > 8 ? "16" : "8"))] += amount;
  }

  /// 16-bit integer weights take two passes.
  double weight_passes() const {
    const std::optional<Encoding>& weights = graph_.type(node_.inputs[1]).encoding;
    return weights && weights->grid.bits() > 8 ? 2 : 1;
  }

  void add_convolution(const Conv& op) {
    const Shape& weights = graph_.type(node_.inputs[1]).shape;
    const Shape& image = (op.transposed ? x_ : y_).shape;
    const int64_t width_axis = std::ssize(image) - 2;
    const double pixels = static_cast<double>(element_count(image, 0, width_axis - 1)) *
                          in_tiles(image[width_axis - 1], kTileSide) * in_tiles(image[width_axis], kTileSide);
    const auto taps = static_cast<double>(element_count(weights, 2, std::ssize(weights)));
    const double outputs = pixels * in_tiles(weights[0], kTileChannels) * weight_passes();
    if (op.groups > 1 && weights[1] == 1) return add("depthwise", outputs * taps);
    // With a stride, the pixels of a thin image stand in for channels.
    const int64_t folded = weights[1] < kTileChannels / 2 ? element_count(op.stride) : 1;
    const double depth =
        std::max(taps / static_cast<double>(folded), 1.0) * in_tiles(weights[1] * folded, kTileChannels);
    add("product", outputs * depth);
  }

  void add_matmul() {
    const double row = in_tiles(x_.shape.back(), kTileChannels) * in_tiles(y_.shape.back(), kTileChannels);
    const int64_t rows = element_count(y_.shape, 0, y_.rank() - 1);
    if (graph_.is_constant(node_.inputs[1]))
      return add("product", in_tiles(rows, kTileSide * kTileSide) * row * weight_passes());
    const Shape& b = graph_.type(node_.inputs[1]).shape;
    const int64_t matrices = element_count(b, 0, std::ssize(b) - 2);
    add("attention", static_cast<double>(matrices) * in_tiles(rows / matrices, kTileSide * kTileSide) * row);
    add("matrix", static_cast<double>(matrices));
  }

  void add_computing() {
    if (const auto* op = node_.as<Conv>()) return add_convolution(*op);
    if (node_.as<MatMul>() != nullptr) return add_matmul();
    if (node_.as<Softmax>() != nullptr) return add("softmax", elements_of(y_));
    if (node_.traits().is_norm || node_.as<GroupNorm>() != nullptr) return add("norm", elements_of(y_));
    // In fp16, the compiler's estimate for a GELU is this many times that for a sigmoid.
    constexpr double kFunctionsInGelu = 8;
    if (!y_.encoding && (node_.applies(kGelu) || node_.applies(kGeluTanh)))
      return add("function", kFunctionsInGelu * lanes_of(y_));
    // Hardswish is part of the op before it, and costs no more than an addition.
    if (node_.as<Unary>() != nullptr && !node_.applies(kHardSwish)) return add("function", lanes_of(y_));
    if (node_.as<Requantize>() != nullptr || node_.as<Cast>() != nullptr) {
      work_["conversion"] = elements_of(y_);
    } else if (node_.as<Transpose>() != nullptr) {
      work_["transpose"] = bytes_of(y_);
    } else if (is_elementwise(node_.op)) {
      add("elementwise", lanes_of(y_));
    } else if (flow_of(node_.op) == Flow::Computes || node_.as<Pool>() != nullptr || node_.as<Reduce>() != nullptr) {
      add("reduction", std::max(elements_of(x_), elements_of(y_)));
    } else {
      work_["copy"] = bytes_of(y_);
    }
  }

  void add_traffic(uint32_t vtcm_mb) {
    double live = bytes_of(y_);
    for (const ValueId id : node_.inputs) {
      const bool is_table = node_.as<Gather>() != nullptr && id == node_.inputs[0];
      if (!graph_.is_constant(id)) {
        live += bytes_of(graph_.type(id));
      } else {
        work_["weights"] += bytes_of(is_table ? y_ : graph_.type(id));
      }
    }
    if (const double excess = live - vtcm_mb * 0x1p20; excess > 0) work_["spill"] = excess;
  }

  const Graph& graph_;
  const Node& node_;
  const Type& x_;
  const Type& y_;
  Work work_;
};

}  // namespace

Work npu_work(const Graph& graph, const Node& node, uint32_t vtcm_mb) {
  return WorkCounter(graph, node).count(vtcm_mb);
}

bool is_vector_work(std::string_view kind) {
  return kind.starts_with("elementwise") || kind.starts_with("function") || kind.starts_with("norm");
}

double port_bytes(const Graph& graph) {
  double bytes = 0;
  for (const Type& type : graph.types(graph.inputs)) bytes += bytes_of(type);
  for (const Type& type : graph.types(graph.outputs)) bytes += bytes_of(type);
  return bytes;
}

}  // namespace hexcast::latency
