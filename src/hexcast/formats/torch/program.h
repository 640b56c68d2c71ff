#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/base/tensor.h"
#include "hexcast/base/text.h"

// PyTorch's ExportedProgram as plain data. It needs no library, so that aten/ does not depend on archives.

namespace hexcast::torch {

struct Graph;

/// An argument or a result of an operator.
struct Argument {
  enum class Kind : uint8_t {
    None,
    Tensor,  ///< `text` names it.
    Symbol,  ///< A number that an earlier node computes from dynamic sizes; `text` names it.
    Int,
    Float,
    Complex,  ///< `items` has its real and its imaginary part.
    Bool,
    String,
    DType,
    MemoryFormat,
    Graph,
    List,
    Other,  ///< A device, a layout, or what hexcast does not know; `text` says which.
  };

  Kind kind = Kind::None;
  int64_t integer = 0;
  double real = 0;
  std::string text = {};
  std::vector<Argument> items = {};
  std::shared_ptr<const Graph> graph = nullptr;

  static Argument tensor(std::string name) { return {.kind = Kind::Tensor, .text = std::move(name)}; }
  static Argument of_int(int64_t value) { return {Kind::Int, value}; }
  static Argument of_float(double value) { return {.kind = Kind::Float, .real = value}; }
  static Argument of_bool(bool value) { return {Kind::Bool, value ? 1 : 0}; }
  static Argument of_string(std::string value) { return {.kind = Kind::String, .text = std::move(value)}; }
  static Argument of_dtype(DType value) { return {Kind::DType, static_cast<int64_t>(value)}; }
  static Argument list(std::vector<Argument> items) { return {.kind = Kind::List, .items = std::move(items)}; }
  static Argument of_ints(const Ints& values) {
    Argument result = list({});
    for (const int64_t value : values) result.items.push_back(of_int(value));
    return result;
  }
};

struct NamedArgument {
  std::string name;
  Argument value;
  bool keyword = false;
};

struct Node {
  std::string target;  ///< "aten.conv2d.default", "higher_order.cond", "_operator.mul"
  std::vector<NamedArgument> inputs;
  std::vector<Argument> outputs;
  std::string module_stack = {};
  /// The stack trace holds the user's paths and source code, so hexcast reads it but never writes it.
  std::string stack_trace = {};
  /// hexcast's custom metadata: the unit ("fp16", "cpu" or empty), and the factors by which it scaled the channels.
  std::string unit = {};
  std::vector<float> channel_scales = {};
  /// Also in that metadata: the op type and the name of the ONNX node that this one comes from, if any.
  std::string onnx_op = {};
  std::string onnx_node = {};
};

/// Returns the path of the innermost module. The stack has "key,path,class" for each module, the outermost first.
inline std::string innermost_module(std::string_view stack) {
  const std::vector<std::string> innermost = split(split(stack, ';').back(), ',');
  return innermost.size() > 1 ? innermost[1] : "";
}

inline constexpr int kMarksVersion = 1;

/// What PyTorch saw of a tensor while it exported.
struct TensorMeta {
  std::optional<DType> dtype;  ///< Empty for a dtype that hexcast lacks, such as a complex one.
  /// A dynamic size is the sample input's, or -1 if it depends on data.
  Shape shape;
  Ints strides = {};
  /// For each axis, the expression of a dynamic size; empty for a fixed one.
  std::vector<std::string> symbols = {};
  /// The tensor's offset in its storage, in elements.
  int64_t offset = 0;
  /// The dtype of the real and imaginary parts. It is set for a complex tensor, and for each of its parts.
  std::optional<DType> part_dtype = std::nullopt;

  bool is_complex() const { return !dtype && part_dtype; }
  Ints dynamic_axes() const {
    Ints axes = sequence(0, std::ssize(symbols));
    std::erase_if(axes, [&](int64_t axis) { return symbols[axis].empty(); });
    return axes;
  }
  bool is_dynamic() const { return !std::ranges::all_of(symbols, &std::string::empty); }
};

struct Graph {
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<Node> nodes;
  std::map<std::string, TensorMeta> tensors;
};

/// What an input or output of the graph is to the module.
struct Role {
  enum class Kind : uint8_t { User, Constant, Parameter, Buffer, TensorConstant, ChangedBuffer, ChangedInput };

  Kind kind = Kind::User;
  /// The weight, or the input that is a constant or is changed.
  std::string target = {};
};

struct Range {
  std::optional<int64_t> min;
  std::optional<int64_t> max;
};

/// How Python callers nest the flat inputs and outputs: two pytree specs, kept as they are.
struct CallSignature {
  std::string inputs;
  std::string outputs;
  std::vector<std::string> argument_names;
};

struct Program {
  Graph graph;
  std::vector<Role> input_roles;
  std::vector<Role> output_roles;
  /// A complex weight has one more axis, for its two parts. A tensor subclass is there only as its inner tensors, each
  /// under the weight's name, a dot and the attribute.
  std::map<std::string, Tensor> weights;
  std::map<std::string, Range> symbol_ranges;
  CallSignature signature;
  /// For a program that was made of an ONNX model: that model's output names. Its tensors have escaped ONNX names.
  std::vector<std::string> onnx_outputs = {};
};

}  // namespace hexcast::torch
