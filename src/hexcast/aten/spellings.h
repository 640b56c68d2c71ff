#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hexcast::aten {

/// An ATen operator as .pt2 files and ExecuTorch's kernels spell it.
struct Spelling {
  struct Parameter {
    std::string name;
    bool is_keyword = false;
    /// A kernel takes some things, such as a type, from its output instead.
    bool in_kernel = true;
  };

  std::string target;  ///< "aten.add.Tensor"
  /// "aten::add" and "out"; empty if a stock runtime has no kernel.
  std::string kernel;
  std::string kernel_overload;
  std::vector<Parameter> parameters;
};

/// By a target, or a short name such as "add.Tensor". One that the table lacks is taken to have a single tensor.
Spelling spelling_of(std::string_view name);
Spelling spelling_of_kernel(std::string_view kernel, std::string_view overload);
bool has_spelling(std::string_view target);

/// All of an operator's parameters that have no default, and perhaps other names too.
std::vector<std::string> parameter_names(std::string_view target);

}  // namespace hexcast::aten
