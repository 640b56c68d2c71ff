#include "hexcast/onnx/operators.h"

#include "hexcast/formats/onnx/file.h"

namespace hexcast::onnx {

const std::vector<Family>& operator_families() {
  static const std::vector<Family> families = {
      {"Elementwise and activations", elementwise_operators()},
      {"Matmuls", product_operators()},
      {"Attention", attention_operators()},
      {"Convolutions", convolution_operators()},
      {"Pooling", pooling_operators()},
      {"Resizing and sampling", resize_operators()},
      {"Norms", norm_operators()},
      {"Reductions", reduction_operators()},
      {"Shapes and movement", movement_operators()},
      {"Indexing", indexing_operators()},
      {"Constants and casts", creation_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Signals", signal_operators()},
      {"Quantization", quantized_operators()},
      {"Control flow and sequences", control_operators()},
  };
  return families;
}

std::string full_op_type(const Node& node) {
  return node.domain.empty() ? node.op_type : format("{}.{}", node.domain, node.op_type);
}

const Operator* find_operator(const std::string& full_op_type) {
  static const auto by_name = [] {
    std::map<std::string, const Operator*> all;
    for (const Family& family : operator_families()) {
      for (const Operator& each : family.operators) {
        for (const std::string& name : split(each.names, ' ')) all.emplace(name, &each);
      }
    }
    return all;
  }();
  const auto found = by_name.find(full_op_type);
  return found != by_name.end() ? found->second : nullptr;
}

std::string why_unknown(const Node& node) {
  const auto is_one_of = [&](std::string_view names) {
    return std::ranges::count(split(names, ' '), node.op_type) > 0;
  };
  if (node.op_type == kContextOp) return "is compiled already; start from the model that it came from";
  if (node.domain == "com.microsoft.nchwc")
    return "is a layout for one processor; save the model with ONNX Runtime's optimization level EXTENDED or lower";
  if (is_one_of("NonZero NonMaxSuppression Unique Compress"))
    return "gives a shape that depends on the data, but the NPU needs fixed shapes";
  if (node.op_type.starts_with("Random") || is_one_of("Bernoulli Multinomial"))
    return "draws random numbers, which the NPU cannot; make them an input";
  return "hexcast lacks this op";
}

}  // namespace hexcast::onnx
