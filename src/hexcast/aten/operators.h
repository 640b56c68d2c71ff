#pragma once

#include "hexcast/aten/call.h"

namespace hexcast::aten {

/// The results of a call in order, with lists flattened. A complex result counts as two: its real and its imaginary
/// part. The importer casts each result to the dtype that PyTorch gave it.
using Results = ir::Replacement;

/// Whether the results share the first argument's memory, so that a later write to one changes the other.
enum class Aliases : uint8_t { Never, Always, IfViewable, IfUnchanged };

/// Converts the named ATen operators to IR. One entry serves all their overloads, and their in-place and `_copy` forms.
struct Operator {
  using Converter = Results (*)(Call&);

  Operator(std::string_view names, Converter convert, Aliases aliases = Aliases::Never)
      : names(names), convert(convert), aliases(aliases) {}

  /// Accepts a lambda that returns a Var or Vars.
  template <std::default_initializable Lambda>
    requires std::is_class_v<Lambda>
  Operator(std::string_view names, Lambda, Aliases aliases = Aliases::Never)
      : Operator(names, +[](Call& call) -> Results { return Lambda{}(call); }, aliases) {}

  /// For an operator that hexcast also writes, under its first name. aten/spellings.cc explains the two texts.
  Operator written_as(std::string_view its_kernel, std::string_view its_parameters) && {
    kernel = its_kernel;
    parameters = its_parameters;
    return *this;
  }

  std::string_view names;  ///< Separated by spaces.
  Converter convert;
  Aliases aliases;
  std::string_view kernel;
  std::string_view parameters;
};

using Operators = std::vector<Operator>;

// One list for each file of ops/.
Operators activation_operators();
Operators attention_operators();
Operators convolution_operators();
Operators creation_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators logic_operators();
Operators movement_operators();
Operators norm_operators();
Operators pooling_operators();
Operators product_operators();
Operators quantized_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators signal_operators();
Operators view_operators();
Operators vision_operators();

struct Family {
  std::string_view title;
  Operators operators;
};

const std::vector<Family>& operator_families();

/// Returns null if hexcast has no converter for the operator.
const Operator* find_operator(std::string_view name);

/// Returns the converter for a call with complex operands, or null unless the operator mixes real and imaginary parts.
const Operator* find_complex_operator(std::string_view name);

/// Whether the operator does the same to the real and the imaginary parts of its operands, without mixing them.
bool works_by_parts(std::string_view name);

}  // namespace hexcast::aten
