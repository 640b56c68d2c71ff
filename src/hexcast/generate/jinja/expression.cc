#include "hexcast/generate/jinja/expression.h"

#include <algorithm>
#include <cctype>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/builtins.h"
#include "hexcast/generate/jinja/limits.h"

namespace hexcast::jinja {
namespace {

using Kind = Lexeme::Kind;

Expression constant(const Value& value) {
  return [value](Scope&) { return value; };
}

Expression negated(const Expression& operand) {
  return [operand](Scope& scope) { return Value(!is_true(operand(scope))); };
}

Expression combined(const std::string& symbol, const Expression& left, const Expression& right) {
  return [=](Scope& scope) {
    Value first = left(scope);
    if (symbol == "and" || symbol == "or") return is_true(first) == (symbol == "or") ? first : right(scope);
    return apply_operator(symbol, first, right(scope));
  };
}

Expression sequence_of(const std::vector<Expression>& values, Type type) {
  return [=](Scope& scope) {
    Values items;
    for (const Expression& value : values) items.push_back(value(scope));
    return Value::list(items, type);
  };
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
    const Expression otherwise = lexer_.accept("else") ? conditional() : constant({});
    return [=](Scope& scope) { return is_true(condition(scope)) ? value(scope) : otherwise(scope); };
  }

  Expression disjunction() { return chain({"or"}, &Parser::conjunction); }

  Expression tuple(bool with_if) {
    std::vector<Expression> values = {with_if ? conditional() : disjunction()};
    if (!lexer_.is_at(",")) return values[0];
    while (lexer_.accept(",") && lexer_.peek().kind != Kind::TagEnd && !lexer_.is_at(")"))
      values.push_back(with_if ? conditional() : disjunction());
    return sequence_of(values, Type::Tuple);
  }

  Expression filter(const Expression& value) {
    const std::string name = lexer_.take_name();
    return [=, given = arguments()](Scope& scope) { return apply_filter(value(scope), name, given(scope)); };
  }

  Expression filters(Expression value) {
    while (lexer_.is_at("|")) {
      take_operator();
      value = filter(value);
    }
    return value;
  }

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
      count_items(list.size());
      Arguments result;
      for (const auto& [name, value] : list) {
        if (name.empty()) {
          result.positional.push_back(value(scope));
        } else {
          result.named.emplace_back(name, value(scope));
        }
      }
      return result;
    };
  }

 private:
  /// Counts the operators, as each one makes the expression's tree deeper.
  std::string take_operator() {
    constexpr int kMostOperators = 300;
    if (++operators_ > kMostOperators) fail("an expression has more than {} operators", kMostOperators);
    return lexer_.take().text;
  }

  Value take_number() {
    const std::string& digits = lexer_.take().text;
    return apply_filter(digits, digits.find_first_of(".eE") == std::string::npos ? "int" : "float", {});
  }

  bool is_at_one_of(std::initializer_list<std::string_view> symbols) const {
    return std::ranges::any_of(symbols, [&](std::string_view each) { return lexer_.is_at(each); });
  }

  Expression chain(std::initializer_list<std::string_view> symbols, Expression (Parser::*operand)()) {
    Expression value = (this->*operand)();
    while (is_at_one_of(symbols)) {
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

  /// `a < b < c` means `a < b and b < c`.
  Expression comparison() {
    Expression first = sum();
    std::vector<std::pair<std::string, Expression>> steps;
    while (is_at_one_of({"==", "!=", "<", "<=", ">", ">=", "in"}) || (lexer_.is_at("not") && lexer_.is_at("in", 1))) {
      std::string symbol = take_operator();
      if (symbol == "not") symbol += " " + lexer_.take().text;
      steps.emplace_back(symbol, sum());
    }
    if (steps.empty()) return first;
    return [=](Scope& scope) {
      Value left = first(scope);
      for (const auto& [symbol, operand] : steps) {
        const Value right = operand(scope);
        if (!is_true(apply_operator(symbol, left, right))) return Value(false);
        left = right;
      }
      return Value(true);
    };
  }

  Expression sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Expression concatenation() { return chain({"~"}, &Parser::product); }
  Expression product() { return chain({"*", "/", "//", "%"}, &Parser::power); }
  Expression power() { return chain({"**"}, &Parser::filtered); }

  Expression filtered() {
    Expression value = filters(signed_value());
    while (lexer_.is_at("is")) {
      take_operator();
      value = filters(test(value));
    }
    return value;
  }

  Expression test(const Expression& value) {
    const bool is_negated = lexer_.accept("not");
    const std::string name = lexer_.take_name();
    // One argument needs no brackets, as in `is divisibleby 3`.
    const Lexeme& next = lexer_.peek();
    const bool is_name = next.kind == Kind::Symbol && std::isalpha(static_cast<unsigned char>(next.text[0])) != 0;
    const bool has_bare_argument = next.kind == Kind::String || next.kind == Kind::Number || is_at_one_of({"[", "{"}) ||
                                   (is_name && !is_at_one_of({"and", "or", "else", "if"}));
    const ArgumentList given =
        has_bare_argument ? [only = postfixed()](Scope& scope) { return Arguments{{only(scope)}}; } : arguments();
    return [=](Scope& scope) { return Value(passes_test(value(scope), name, given(scope)) != is_negated); };
  }

  Expression signed_value() {
    if (!is_at_one_of({"-", "+"})) return postfixed();
    const int sign = take_operator() == "-" ? -1 : 1;
    return combined("*", constant(sign), combined("+", constant(0), signed_value()));
  }

  Expression postfixed() {
    Expression value = primary();
    while (lexer_.is_at(".") || lexer_.is_at("[")) {
      if (take_operator() == "[") {
        value = subscripted(value);
      } else if (lexer_.is_at("(", 1)) {
        const std::string name = lexer_.take_name();
        value = [=, given = arguments()](Scope& scope) { return call_method(value(scope), name, given(scope)); };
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
    if (parts.size() > 3) fail("a slice has more than three parts");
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

  Expression list() {
    std::vector<Expression> values;
    items("]", [&] { values.push_back(conditional()); });
    return sequence_of(values, Type::List);
  }

  Expression dict() {
    std::vector<std::pair<Expression, Expression>> entries;
    items("}", [&] {
      const Expression key = conditional();
      lexer_.expect(":");
      entries.emplace_back(key, conditional());
    });
    return [entries](Scope& scope) {
      Entries made;
      for (const auto& [key, value] : entries) made.emplace_back(key(scope), value(scope));
      return Value::dict(made);
    };
  }

  Expression primary() {
    if (lexer_.peek().kind == Kind::Number) return constant(take_number());
    if (lexer_.peek().kind == Kind::String) {
      std::string text;
      while (lexer_.peek().kind == Kind::String) text += lexer_.take().text;
      return constant(text);
    }
    if (lexer_.accept("[")) return list();
    if (lexer_.accept("{")) return dict();
    if (lexer_.accept("(")) {
      Expression value = lexer_.is_at(")") ? sequence_of({}, Type::Tuple) : tuple(true);
      lexer_.expect(")");
      return value;
    }
    const std::string name = lexer_.take_name();
    if (name == "true" || name == "True") return constant(true);
    if (name == "false" || name == "False") return constant(false);
    if (name == "none" || name == "None") return constant(nullptr);
    if (lexer_.is_at("(")) return [name, given = arguments()](Scope& scope) { return scope.call(name, given(scope)); };
    return [name](Scope& scope) { return scope.find(name); };
  }

  Lexer& lexer_;
  int operators_ = 0;
};

}  // namespace

Value Scope::find(const std::string& name) const {
  count_items(1);
  if (const auto found = variables.find(name); found != variables.end()) return found->second;
  // Functions are not values here, but templates ask whether one is defined.
  if (macros.contains(name)) return true;
  if (outer != nullptr) return outer->find(name);
  return is_function(name) ? Value(true) : Value();
}

Value Scope::call(const std::string& name, const Arguments& arguments, const Macro* caller) const {
  const Level level;
  for (const Scope* each = this; each != nullptr; each = each->outer) {
    if (each->macros.contains(name)) return each->macros.at(name)(arguments, caller);
  }
  return call_function(name, arguments);
}

Expression parse_expression(Lexer& lexer) { return Parser(lexer).conditional(); }

Expression parse_tuple(Lexer& lexer, bool with_if) { return Parser(lexer).tuple(with_if); }

Expression parse_filters(Lexer& lexer, const Expression& value, bool has_first) {
  Parser parser(lexer);
  return parser.filters(has_first ? parser.filter(value) : value);
}

ArgumentList parse_arguments(Lexer& lexer) { return Parser(lexer).arguments(); }

}  // namespace hexcast::jinja
