#include "hexcast/aten/operators.h"

namespace hexcast::aten {

const std::vector<Family>& operator_families() {
  static const std::vector<Family> families = {
      {"Elementwise", elementwise_operators()},
      {"Comparisons and logic", logic_operators()},
      {"Activations", activation_operators()},
      {"Views", view_operators()},
      {"Copies and movement", movement_operators()},
      {"Creation", creation_operators()},
      {"Indexing", indexing_operators()},
      {"Reductions and sorting", reduction_operators()},
      {"Products", product_operators()},
      {"Convolutions", convolution_operators()},
      {"Pooling", pooling_operators()},
      {"Resizing and sampling", resize_operators()},
      {"torchvision", vision_operators()},
      {"Norms", norm_operators()},
      {"Attention", attention_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Signals", signal_operators()},
      {"Quantization", quantized_operators()},
  };
  return families;
}

const Operator* find_operator(std::string_view name) {
  static const auto by_name = [] {
    std::map<std::string, const Operator*, std::less<>> table;
    for (const Family& family : operator_families()) {
      for (const Operator& each : family.operators) {
        for (const std::string& word : split(each.names, ' ')) table[word] = &each;
      }
    }
    return table;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace hexcast::aten
