#include "hexcast/generate/jinja/expression.h"

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/limits.h"

namespace hexcast::jinja {
namespace {

using Kind = Lexeme::Kind;
using ArgumentList = std::function<Arguments(Scope&)>;

Expression constant(const Value& value) {
  return [value](Scope&) { return counted(value); };
}

Expression negated(const Expression& operand) {
  return [operand](Scope& scope) { return Value(!is_true(operand(scope))); };
}

Expression combined(const std::string& symbol, const Expression& left, const Expression& right) {
  return [=](Scope& scope) {
    Value first = left(scope);
    if (symbol == "and" || symbol == "or") return is_true(first) == (symbol == "or") ? first : right(scope);
    return counted(apply_operator(symbol, first, right(scope)));
  };
}

Value call(Scope& scope, const std::string& name, const Arguments& arguments) {
  const Level level;
  for (const Scope* each = &scope; each != nullptr; each = each->outer) {
    if (each->macros.contains(name)) return counted(each->macros.at(name)(arguments));
  }
  return counted(call_function(name, arguments));
}

/// Each method parses one level of precedence, from the loosest down.
class Parser {
 public:
  explicit Parser(Lexer& lexer) : lexer_(lexer) {}

  Expression conditional() {
    const Level level;
    Expression value = disjunction();
    if (!lexer_.accept("if")) return value;
    const Expression condition = disjunction();
    const Expression otherwise = lexer_.accept("else") ? conditional() : constant(undefined());
    return [=](Scope& scope) { return is_true(condition(scope)) ? value(scope) : otherwise(scope); };
  }

  Expression disjunction() { return chain({"or"}, &Parser::conjunction); }

 private:
  /// Each makes the expression's tree deeper.
  std::string take_operator() {
    constexpr int kMostOperators = 300;
    if (++operators_ > kMostOperators) fail("an expression has more than {} operators", kMostOperators);
    return lexer_.take().text;
  }

  Value take_number() {
    Value number = Value::parse(lexer_.take().text);
    if (number.get<double>() >= kLargestNumber) fail("the number {} is too large", number.dump());
    return number;
  }

  Expression chain(std::initializer_list<std::string_view> symbols, Expression (Parser::*operand)()) {
    Expression value = (this->*operand)();
    while (std::ranges::any_of(symbols, [&](std::string_view each) { return lexer_.is_at(each); })) {
      const std::string symbol = take_operator();
      value = combined(symbol, value, (this->*operand)());
    }
    return value;
  }

  Expression conjunction() { return chain({"and"}, &Parser::negation); }

  Expression negation() {
    if (!lexer_.is_at("not")) return comparison();
    take_operator();
    return negated(negation());
  }

  Expression comparison() {
    Expression value = chain({"==", "!=", "<", "<=", ">", ">=", "in"}, &Parser::sum);
    if (!lexer_.accept("not")) return value;
    lexer_.expect("in");
    return negated(combined("in", value, sum()));
  }

  Expression sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Expression concatenation() { return chain({"~"}, &Parser::product); }
  Expression product() { return chain({"*", "/", "//", "%"}, &Parser::filtered); }

  Expression filtered() {
    Expression value = lexer_.accept("-") ? combined("-", constant(0), postfixed()) : postfixed();
    while (lexer_.is_at("|") || lexer_.is_at("is")) {
      const bool is_filter = take_operator() == "|";
      const bool is_negated = !is_filter && lexer_.accept("not");
      const std::string name = lexer_.take_name();
      const ArgumentList given = arguments();
      value = [=](Scope& scope) {
        return is_filter ? counted(apply_filter(value(scope), name, given(scope)))
                         : Value(passes_test(value(scope), name, given(scope)) != is_negated);
      };
    }
    return value;
  }

  Expression postfixed() {
    Expression value = primary();
    while (lexer_.is_at(".") || lexer_.is_at("[")) {
      if (take_operator() == "[") {
        value = subscripted(value);
      } else if (lexer_.is_at("(", 1)) {
        const std::string name = lexer_.take_name();
        value = [=, given = arguments()](Scope& scope) {
          return counted(call_method(value(scope), name, given(scope)));
        };
      } else {
        const Value key = lexer_.peek().kind == Kind::Number ? take_number() : Value(lexer_.take_name());
        value = [=](Scope& scope) { return look_up(value(scope), key); };
      }
    }
    return value;
  }

  Expression subscripted(const Expression& value) {
    std::vector<Expression> parts;
    do {
      parts.push_back(lexer_.is_at(":") || lexer_.is_at("]") ? constant(nullptr) : conditional());
    } while (lexer_.accept(":"));
    lexer_.expect("]");
    if (parts.size() == 1) return [=](Scope& scope) { return look_up(value(scope), parts[0](scope)); };
    parts.resize(3, constant(nullptr));
    return [=](Scope& scope) { return slice(value(scope), parts[0](scope), parts[1](scope), parts[2](scope)); };
  }

  /// Parses items that are separated by commas, and the symbol that ends them.
  void items(std::string_view end, const std::function<void()>& parse_item) {
    while (!lexer_.accept(end)) {
      parse_item();
      if (!lexer_.is_at(end)) lexer_.expect(",");
    }
  }

  /// In brackets; none if there are no brackets.
  ArgumentList arguments() {
    std::vector<std::pair<std::string, Expression>> list;
    if (lexer_.accept("(")) {
      items(")", [&] {
        const std::string name = lexer_.is_at("=", 1) ? lexer_.take_name() : "";
        lexer_.accept("=");
        list.emplace_back(name, conditional());
      });
    }
    return [list](Scope& scope) {
      Arguments result;
      for (const auto& [name, value] : list)
        (name.empty() ? result.positional.emplace_back() : result.named[name]) = value(scope);
      return result;
    };
  }

  Expression list(std::string_view end, std::vector<Expression> values) {
    items(end, [&] { values.push_back(conditional()); });
    return [values](Scope& scope) {
      Value result = Value::array();
      for (const Expression& value : values) result.push_back(value(scope));
      return result;
    };
  }

  Expression dict() {
    std::vector<std::pair<Expression, Expression>> entries;
    items("}", [&] {
      const Expression key = conditional();
      lexer_.expect(":");
      entries.emplace_back(key, conditional());
    });
    return [entries](Scope& scope) {
      Value result = Value::object();
      for (const auto& [key, value] : entries) result[text_of(key(scope))] = value(scope);
      return result;
    };
  }

  Expression primary() {
    if (lexer_.peek().kind == Kind::Number) return constant(take_number());
    if (lexer_.peek().kind == Kind::String) {
      std::string text;
      while (lexer_.peek().kind == Kind::String) text += lexer_.take().text;
      return constant(text);
    }
    if (lexer_.accept("[")) return list("]", {});
    if (lexer_.accept("{")) return dict();
    if (lexer_.accept("(")) {
      Expression value = conditional();
      if (lexer_.accept(",")) return list(")", {value});
      lexer_.expect(")");
      return value;
    }
    const std::string name = lexer_.take_name();
    if (name == "true" || name == "True") return constant(true);
    if (name == "false" || name == "False") return constant(false);
    if (name == "none" || name == "None") return constant(nullptr);
    if (lexer_.is_at("(")) return [name, given = arguments()](Scope& scope) { return call(scope, name, given(scope)); };
    return [name](Scope& scope) { return scope.find(name) != nullptr ? counted(*scope.find(name)) : undefined(); };
  }

  Lexer& lexer_;
  int operators_ = 0;
};

}  // namespace

Value* Scope::find(const std::string& name) {
  if (const auto found = variables.find(name); found != variables.end()) return &found->second;
  return outer != nullptr ? outer->find(name) : nullptr;
}

Expression parse_expression(Lexer& lexer, bool with_if) {
  return with_if ? Parser(lexer).conditional() : Parser(lexer).disjunction();
}

}  // namespace hexcast::jinja
