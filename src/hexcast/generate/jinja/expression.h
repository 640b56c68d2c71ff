#pragma once

#include <functional>
#include <map>

#include "hexcast/generate/jinja/lexer.h"
#include "hexcast/generate/jinja/values.h"

namespace hexcast::jinja {

/// `caller` is the body of a `call` block, or null.
struct Macro : std::function<Value(const Arguments& arguments, const Macro* caller)> {
  using function::function;
};

/// The variables of the whole template, of one iteration of a loop, or of one call of a macro.
struct Scope {
  Scope* outer = nullptr;
  std::map<std::string, Value> variables = {};
  std::map<std::string, Macro> macros = {};

  Value find(const std::string& name) const;
  /// Calls a macro, or else one of Jinja's or transformers' functions.
  Value call(const std::string& name, const Arguments& arguments, const Macro* caller = nullptr) const;
};

using Expression = std::function<Value(Scope&)>;
using ArgumentList = std::function<Arguments(Scope&)>;

Expression parse_expression(Lexer& lexer);
/// Parses one expression, or a tuple without brackets. Without `with_if`, it stops before `if`, as a loop's list must.
Expression parse_tuple(Lexer& lexer, bool with_if = true);
/// Applies any filters that come next, each after its `|`. With `has_first`, the first filter has no `|`.
Expression parse_filters(Lexer& lexer, const Expression& value, bool has_first);
/// Parses arguments in parentheses. Without parentheses, the list is empty.
ArgumentList parse_arguments(Lexer& lexer);

}  // namespace hexcast::jinja
