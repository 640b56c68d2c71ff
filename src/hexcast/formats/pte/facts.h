#pragma once

#include "hexcast/base/image_input.h"
#include "hexcast/base/latency.h"
#include "hexcast/formats/pte/program.h"

namespace hexcast::pte {

/// One node of a compiled method.
struct NodeFact {
  std::string tensor;
  /// PyTorch's operator.
  std::string op;
  std::string module;
  bool is_on_cpu = false;
};

/// real = (integer - zero point) * scale. The scale is 0 for a port that is not quantized.
struct PortEncoding {
  double scale = 0;
  int64_t zero_point = 0;
};

/// What a .pte says about one of its methods, in constant methods that any ExecuTorch runtime can call. A file from
/// another tool has at most the input names.
struct Facts {
  std::string method;
  std::vector<std::string> input_names;
  /// The inputs that the model changes in place. Their new values are the method's first outputs.
  std::vector<std::string> changed_inputs;
  std::vector<NodeFact> nodes;
  /// "quantized" or "fp16"
  std::string precision;
  std::vector<ImageInput> images;
  /// For each instruction: the node that it computes on the CPU, if any. The list may end early.
  std::vector<std::string> kernel_nodes;
  /// Both are empty if no port is quantized.
  std::vector<PortEncoding> input_encodings;
  std::vector<PortEncoding> output_encodings;
  /// The form in which the method was compiled. A file whose only method is `forward` does not record it.
  std::string form;
  std::optional<Latency> latency = std::nullopt;

  // The remaining fields apply to the whole file.
  std::string chip;
  std::string sdk_version;
  bool shares_weights = false;
  /// Empty unless hexcast wrote the file with other methods than `forward`.
  std::vector<std::string> method_names;
};

/// Adds a method that only returns these values.
void add_constants(const std::string& name, std::vector<Value> values, Program& program);
/// Returns the values of a constant method, or an empty list if there is no such method.
std::vector<Value> constants_of(const Program& program, const std::string& name);

/// Stores the facts of each method in the program. The facts of the whole file come from the first method.
void add_facts(const std::vector<Facts>& methods, Program& program);

inline bool is_from_hexcast(const Program& program) { return !constants_of(program, "hexcast_format").empty(); }

/// Fails if a later hexcast wrote the program in a format that this one does not know.
void check_format_version(const Program& program);

/// An empty name stands for the main method.
Facts read_facts(const Program& program, const std::string& method = {});

/// The method of this name. An empty name stands for `forward`, or else for the first method that computes something.
const Method& find_method(const Program& program, const std::string& name = {});

}  // namespace hexcast::pte
