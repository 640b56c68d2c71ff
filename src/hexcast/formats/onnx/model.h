#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/formats/onnx/elements.h"

// An ONNX model as plain data. Only read.cc and write.cc know protobuf.

namespace hexcast::onnx {

struct Graph;

using Metadata = std::map<std::string, std::string>;
/// The version of each domain's operator set. ONNX's own domain has the empty name.
using Opsets = std::map<std::string, int64_t>;

inline constexpr const char* kMicrosoftDomain = "com.microsoft";

struct Attribute {
  /// The values are ONNX's own.
  enum class Kind : uint8_t { Other, Float, Int, Text, Tensor, Graph, Floats, Ints, Texts };

  std::string name;
  Kind kind = Kind::Other;
  /// A single value is a list of one.
  Ints integers = {};
  std::vector<float> reals = {};
  std::vector<std::string> texts = {};
  Constant tensor = {};
  std::shared_ptr<const Graph> graph = nullptr;
  /// In a function's body: the attribute of the call that gives this one its value.
  std::string reference = {};

  static Attribute of(std::string name, int64_t value) { return {std::move(name), Kind::Int, {value}}; }
  static Attribute of(std::string name, Ints values) { return {std::move(name), Kind::Ints, std::move(values)}; }
  static Attribute of(std::string name, std::string text) {
    return {.name = std::move(name), .kind = Kind::Text, .texts = {std::move(text)}};
  }
  static Attribute of_real(std::string name, double value) {
    return {.name = std::move(name), .kind = Kind::Float, .reals = {static_cast<float>(value)}};
  }
};

struct Node {
  std::string op_type;
  /// An optional input or output that is left out has the empty name.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  std::vector<Attribute> attributes = {};
  std::string name = {};
  std::string domain = {};
  std::string overload = {};
  Metadata metadata = {};
};

struct ValueInfo {
  std::string name;
  /// Undefined for a value that is no tensor.
  ElementType type = ElementType::Undefined;
  /// Empty if even the rank is unknown. A size that is not fixed is -1.
  std::optional<Shape> shape = std::nullopt;
  /// For each axis, the name of its symbolic dimension, if it has one. The list may be empty.
  std::vector<std::string> symbols = {};
};

struct Graph {
  std::string name;
  std::vector<Node> nodes = {};
  std::vector<Constant> initializers = {};
  std::vector<ValueInfo> inputs = {};
  std::vector<ValueInfo> outputs = {};
  std::vector<ValueInfo> value_info = {};
};

/// A local function. The inputs and outputs of its body have only names.
struct Function {
  std::string domain;
  std::string overload;
  Graph body;
  Opsets opsets;
  std::vector<std::string> attribute_names;
  std::vector<Attribute> defaults;
};

struct Model {
  int64_t ir_version = 0;
  std::string producer = {};
  Opsets opsets = {};
  Graph graph = {};
  std::vector<Function> functions = {};
  Metadata metadata = {};
};

}  // namespace hexcast::onnx
