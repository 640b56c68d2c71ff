#pragma once

#include "hexcast/onnx/call.h"

namespace hexcast::onnx {

/// The results of a node, in order. A converter that returns tensors leaves their types to the call.
struct Results {
  Results(Var tensor) : tensors{tensor} {}                     // NOLINT(google-explicit-constructor)
  Results(Vars all) : tensors(std::move(all)) {}               // NOLINT(google-explicit-constructor)
  Results(Value value) : values{std::move(value)} {}           // NOLINT(google-explicit-constructor)
  Results(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)

  Vars tensors = {};
  std::vector<Value> values = {};
};

/// Converts the named op types to IR, for all their opsets.
struct Operator {
  using Converter = Results (*)(Call&);

  Operator(std::string_view names, Converter convert) : names(names), convert(convert) {}

  /// Accepts a lambda that returns a Var or Vars.
  template <std::default_initializable Lambda>
    requires std::is_class_v<Lambda>
  Operator(std::string_view names, Lambda) : Operator(names, +[](Call& call) -> Results { return Lambda{}(call); }) {}

  /// Separated by spaces. An op of ONNX Runtime's own domain begins with "com.microsoft.".
  std::string_view names;
  Converter convert;
};

using Operators = std::vector<Operator>;

// One list for each file of ops/.
Operators attention_operators();
Operators control_operators();
Operators convolution_operators();
Operators creation_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators movement_operators();
Operators norm_operators();
Operators pooling_operators();
Operators product_operators();
Operators quantized_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators signal_operators();

struct Family {
  std::string_view title;
  Operators operators;
};

const std::vector<Family>& operator_families();

/// "Conv", or "com.microsoft.Attention".
std::string full_op_type(const Node& node);

/// Returns null if hexcast has no converter for the op type.
const Operator* find_operator(const std::string& full_op_type);

/// Says why an op type has no converter.
std::string why_unknown(const Node& node);

}  // namespace hexcast::onnx
