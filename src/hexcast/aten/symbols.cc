#include "hexcast/aten/symbols.h"

#include <cmath>

namespace hexcast::aten {

std::optional<torch::Argument> compute_symbol(std::string_view target, const std::vector<torch::Argument>& numbers) {
  using torch::Argument;
  if (numbers.empty()) return std::nullopt;
  // Sizes are far below 2^53, so doubles are exact.
  bool has_float = false;
  std::vector<double> values;
  for (const Argument& number : numbers) {
    has_float = has_float || number.kind == Argument::Kind::Float;
    values.push_back(number.kind == Argument::Kind::Float ? number.real : static_cast<double>(number.integer));
  }
  const auto integer = [](double value) { return Argument::of_int(std::isfinite(value) ? std::llround(value) : 0); };
  const auto same_kind = [&](double value) { return has_float ? Argument::of_float(value) : integer(value); };
  const double a = values.front();
  const double b = values.back();
  const std::string_view name = target.substr(target.rfind('.') + 1);

  if (name == "add") return same_kind(a + b);
  if (name == "sub") return same_kind(a - b);
  if (name == "mul") return same_kind(a * b);
  if (name == "neg") return same_kind(-a);
  if (name == "pos") return same_kind(a);
  if (name == "pow") return same_kind(std::pow(a, b));
  if (name == "floordiv") return same_kind(std::floor(a / b));
  if (name == "mod") return same_kind(a - b * std::floor(a / b));
  if (name == "sym_max") return same_kind(std::max(a, b));
  if (name == "sym_min") return same_kind(std::min(a, b));
  if (name == "sym_ite") return a != 0 ? numbers.at(1) : numbers.at(2);
  if (name == "truediv") return Argument::of_float(a / b);
  if (name == "sym_float") return Argument::of_float(a);
  if (name == "sym_sqrt" || name == "_sym_sqrt") return Argument::of_float(std::sqrt(a));
  if (name == "sym_int" || name == "trunc") return integer(std::trunc(a));
  if (name == "floor") return integer(std::floor(a));
  if (name == "ceil") return integer(std::ceil(a));
  if (name == "round") return integer(std::rint(a));
  if (name == "eq") return Argument::of_bool(a == b);
  if (name == "ne") return Argument::of_bool(a != b);
  if (name == "lt") return Argument::of_bool(a < b);
  if (name == "le") return Argument::of_bool(a <= b);
  if (name == "gt") return Argument::of_bool(a > b);
  if (name == "ge") return Argument::of_bool(a >= b);
  if (name == "and_") return Argument::of_bool(a != 0 && b != 0);
  if (name == "or_") return Argument::of_bool(a != 0 || b != 0);
  if (name == "sym_not" || name == "not_") return Argument::of_bool(a == 0);
  return std::nullopt;
}

}  // namespace hexcast::aten
