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
    /// False if the kernel lacks this parameter and reads it from its output instead, as with a dtype.
    bool in_kernel = true;
  };

  std::string target;  ///< "aten.add.Tensor"
  /// The kernel's name and overload, such as "aten::add" and "out". Both are empty if a stock runtime has no kernel.
  std::string kernel;
  std::string kernel_overload;
  std::vector<Parameter> parameters;
};

/// Looks up an operator by its target, or by a short name such as "add.Tensor". An operator that the table lacks is
/// assumed to take a single tensor.
Spelling spelling_of(std::string_view name);
Spelling spelling_of_kernel(std::string_view kernel, std::string_view overload);
bool has_spelling(std::string_view target);

/// Returns the names of all of an operator's parameters that have no default, and perhaps other names too.
std::vector<std::string> parameter_names(std::string_view target);

}  // namespace hexcast::aten
