#pragma once

#include "hexcast/formats/pte/program.h"

namespace hexcast::pte {

/// An input that takes pictures in another form than the model did.
struct PictureInput {
  size_t position = 0;
  bool channels_last = false;
  /// For uint8 pixels: what the file normalizes each channel by, once they are divided by 255. Otherwise empty.
  std::vector<float> mean = {};
  std::vector<float> deviation = {};
};

/// What a .pte says about itself in constant methods, which any ExecuTorch runtime can call. A file from another
/// tool has at most the input names.
struct Facts {
  std::vector<std::string> input_names;
  /// The inputs that the model changes in place. Their new values are the method's first outputs.
  std::vector<std::string> changed_inputs;
  std::string chip;
  std::string sdk_version;
  /// For each node: its name, PyTorch operator, module, and "NPU" or "CPU", separated by tabs.
  std::vector<std::string> nodes;
  /// "quantized" or "fp16"
  std::string precision;
  std::vector<PictureInput> pictures;
  /// For each instruction of `forward`: the node that it computes on the CPU, if any. The list may end early.
  std::vector<std::string> kernel_nodes;
};

/// Adds a method that only returns these values.
void add_constants(const std::string& name, std::vector<Value> values, Program& program);
/// Empty if there is no such method.
std::vector<Value> constants_of(const Program& program, const std::string& name);

/// Facts::nodes for any method.
void add_nodes(const std::string& method, const std::vector<std::string>& nodes, Program& program);
std::vector<std::string> nodes_of(const Program& program, const std::string& method);

void add_facts(const Facts& facts, Program& program);

/// Fails if a later hexcast wrote them in a format that this one does not know.
Facts read_facts(const Program& program);

}  // namespace hexcast::pte
