#pragma once

#include <functional>

#include "hexcast/generate/jinja/lexer.h"
#include "hexcast/generate/jinja/values.h"

namespace hexcast::jinja {

/// The variables of the whole template, of one turn of a loop, or of one call of a macro.
struct Scope {
  using Macro = std::function<Value(const Arguments&)>;

  Scope* outer = nullptr;
  std::map<std::string, Value> variables = {};
  std::map<std::string, Macro> macros = {};

  /// Null if it is undefined.
  Value* find(const std::string& name);
};

using Expression = std::function<Value(Scope&)>;

/// Without `with_if`, it stops before `a if b else c`, as the list of a loop does.
Expression parse_expression(Lexer& lexer, bool with_if = true);

}  // namespace hexcast::jinja
