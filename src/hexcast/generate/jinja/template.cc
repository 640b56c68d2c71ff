#include "hexcast/generate/jinja/template.h"

#include "hexcast/base/error.h"
#include "hexcast/base/json.h"
#include "hexcast/generate/jinja/builtins.h"
#include "hexcast/generate/jinja/expression.h"
#include "hexcast/generate/jinja/limits.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

using Kind = Lexeme::Kind;

enum class Flow : uint8_t { Next, Break, Continue };

using Statement = std::function<Flow(Scope& scope, std::string& output)>;

std::string output_of(const Statement& body, Scope& scope) {
  std::string output;
  body(scope, output);
  return output;
}

/// With several names, the value is unpacked.
void assign(Scope& scope, const std::vector<std::string>& names, const Value& value) {
  const Values parts = names.size() > 1 ? items_of(value) : Values{value};
  if (parts.size() != names.size())
    fail("cannot unpack {} into {} names", count_of(parts.size(), "item"), names.size());
  for (size_t i = 0; i < names.size(); ++i) scope.variables[names[i]] = parts[i];
}

Value loop_facts(const Values& items, size_t i) {
  const size_t count = items.size();
  return Value::dict({{"index0", i},
                      {"index", i + 1},
                      {"first", i == 0},
                      {"last", i + 1 == count},
                      {"length", count},
                      {"revindex0", count - i - 1},
                      {"revindex", count - i},
                      {"previtem", i > 0 ? items[i - 1] : Value()},
                      {"nextitem", i + 1 < count ? items[i + 1] : Value()},
                      {"depth0", 0},
                      {"depth", 1}});
}

/// Evaluates to the text that a block writes. Variables that the block sets are local to it.
Expression text_of_block(const Statement& body) {
  return [body](Scope& scope) {
    Scope inner = {&scope};
    return Value(output_of(body, inner));
  };
}

struct Parameters {
  std::vector<std::string> names;
  /// Null for a parameter without a default.
  std::vector<Expression> defaults;
};

/// The macro sees the variables of `scope`, which must outlive it.
Macro make_macro(const Parameters& parameters, const Statement& body, Scope& scope) {
  return [=, &scope](const Arguments& arguments, const Macro* caller) {
    Scope inner = {&scope};
    if (caller != nullptr) inner.macros["caller"] = *caller;
    const Values values = arguments.bind_all(parameters.names);
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string& name = parameters.names[i];
      const bool is_passed = i < arguments.positional.size() || Value::dict(arguments.named).find(name) != nullptr;
      inner.variables[name] = is_passed || !parameters.defaults[i] ? values[i] : parameters.defaults[i](inner);
    }
    return Value(output_of(body, inner));
  };
}

Value value_of(const Json& json) {
  const Level level;
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) return json.is_number_float() ? Value(json.get<double>()) : Value(json.get<int64_t>());
  if (json.is_null()) return nullptr;
  if (json.is_array()) {
    Values items;
    for (const Json& item : json) items.push_back(value_of(item));
    return Value::list(items);
  }
  Entries entries;
  for (const auto& [key, item] : json.items()) entries.emplace_back(key, value_of(item));
  return Value::dict(entries);
}

class TemplateParser {
 public:
  explicit TemplateParser(const std::string& source) : lexer_(source) {}

  Statement whole() {
    Statement all = body();
    if (lexer_.peek().kind != Kind::End) fail("{} has no matching opening tag", lexer_.peek(1).text);
    return all;
  }

 private:
  /// Parses statements up to the tag that ends or divides a block.
  Statement body() {
    std::vector<Statement> statements;
    const auto is_at_end = [&] {
      const std::string& word = lexer_.peek(1).text;
      return lexer_.is_at("{%") && (word.starts_with("end") || word == "else" || word == "elif");
    };
    while (lexer_.peek().kind != Kind::End && !is_at_end()) statements.push_back(statement());
    return [statements](Scope& scope, std::string& output) {
      count_items(statements.size() + 1);
      for (const Statement& each : statements) {
        if (const Flow flow = each(scope, output); flow != Flow::Next) return flow;
      }
      return Flow::Next;
    };
  }

  Statement block() {
    const Level level;
    lexer_.expect_tag_end();
    return body();
  }

  bool accept_tag(std::string_view word) { return lexer_.is_at(word, 1) && lexer_.accept("{%") && lexer_.accept(word); }

  void expect_tag(std::string_view word) {
    if (!accept_tag(word)) fail("{} is missing", word);
    lexer_.expect_tag_end();
  }

  Statement block_until(std::string_view end) {
    Statement inside = block();
    expect_tag(end);
    return inside;
  }

  /// The filters stand in the tag, before the block that they apply to.
  Expression filtered_block(std::string_view end, bool has_first_filter) {
    const auto text = std::make_shared<Expression>();
    Expression value = parse_filters(lexer_, [text](Scope& scope) { return (*text)(scope); }, has_first_filter);
    *text = text_of_block(block_until(end));
    return value;
  }

  static Statement printing(const Expression& value) {
    return [value](Scope& scope, std::string& output) {
      output += text_of(value(scope));
      return Flow::Next;
    };
  }

  Statement statement() {
    if (lexer_.peek().kind == Kind::Text) return printing([text = Value(lexer_.take().text)](Scope&) { return text; });
    if (lexer_.accept("{{")) {
      const Expression value = parse_tuple(lexer_);
      lexer_.expect_tag_end();
      return printing(value);
    }
    lexer_.expect("{%");
    const std::string word = lexer_.take_name();
    if (word == "if") return branch();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return macro();
    if (word == "call") return call_block();
    if (word == "with") return with_block();
    if (word == "filter") return printing(filtered_block("endfilter", true));
    if (word == "generation") return printing(text_of_block(block_until("endgeneration")));
    if (word != "break" && word != "continue") fail("hexcast lacks the tag {}", word);
    lexer_.expect_tag_end();
    return [word](Scope&, std::string&) { return word == "break" ? Flow::Break : Flow::Continue; };
  }

  /// Parses an optional `else` block, and then the end tag.
  Statement otherwise(std::string_view end) {
    Statement result = accept_tag("else") ? block() : [](Scope&, std::string&) { return Flow::Next; };
    expect_tag(end);
    return result;
  }

  Statement branch() {
    const Level level;
    const Expression condition = parse_expression(lexer_);
    const Statement taken = block();
    const Statement other = accept_tag("elif") ? branch() : otherwise("endif");
    return
        [=](Scope& scope, std::string& output) { return (is_true(condition(scope)) ? taken : other)(scope, output); };
  }

  std::vector<std::string> names() {
    const bool has_brackets = lexer_.accept("(");
    std::vector<std::string> list = {lexer_.take_name()};
    while (lexer_.accept(",")) list.push_back(lexer_.take_name());
    if (has_brackets) lexer_.expect(")");
    return list;
  }

  Statement loop() {
    const std::vector<std::string> variables = names();
    lexer_.expect("in");
    const Expression list = parse_tuple(lexer_, false);
    const Expression condition = lexer_.accept("if") ? parse_expression(lexer_) : nullptr;
    const Statement turn = block();
    return [=, if_empty = otherwise("endfor")](Scope& scope, std::string& output) {
      std::vector<Value> items = items_of(list(scope));
      std::erase_if(items, [&](const Value& item) {
        Scope inner = {&scope};
        assign(inner, variables, item);
        return condition && !is_true(condition(inner));
      });
      for (size_t i = 0; i < items.size(); ++i) {
        Scope inner = {&scope, {{"loop", loop_facts(items, i)}}};
        assign(inner, variables, items[i]);
        if (turn(inner, output) == Flow::Break) break;
      }
      Scope inner = {&scope};
      return items.empty() ? if_empty(inner, output) : Flow::Next;
    };
  }

  Statement assignment() {
    const std::vector<std::string> variables = names();
    const std::string field = lexer_.accept(".") ? lexer_.take_name() : "";
    Expression value;
    if (lexer_.accept("=")) {
      value = parse_tuple(lexer_);
      lexer_.expect_tag_end();
    } else {
      value = filtered_block("endset", false);
    }
    return [=](Scope& scope, std::string&) {
      if (field.empty()) {
        assign(scope, variables, value(scope));
      } else {
        scope.find(variables[0]).set_attribute(field, value(scope));
      }
      return Flow::Next;
    };
  }

  Statement with_block() {
    std::vector<std::pair<std::string, Expression>> variables;
    for (; lexer_.peek().kind != Kind::TagEnd; lexer_.accept(",")) {
      const std::string name = lexer_.take_name();
      lexer_.expect("=");
      variables.emplace_back(name, parse_expression(lexer_));
    }
    return [=, inside = block_until("endwith")](Scope& scope, std::string& output) {
      Scope inner = {&scope};
      for (const auto& [name, value] : variables) inner.variables[name] = value(scope);
      return inside(inner, output);
    };
  }

  /// Parses parameters in parentheses. Without parentheses, the list is empty.
  Parameters parameters() {
    Parameters list;
    if (!lexer_.accept("(")) return list;
    for (; !lexer_.accept(")"); lexer_.accept(",")) {
      list.names.push_back(lexer_.take_name());
      list.defaults.push_back(lexer_.accept("=") ? parse_expression(lexer_) : nullptr);
    }
    return list;
  }

  Statement macro() {
    const std::string name = lexer_.take_name();
    const Parameters list = parameters();
    return [=, inside = block_until("endmacro")](Scope& scope, std::string&) {
      scope.macros[name] = make_macro(list, inside, scope);
      return Flow::Next;
    };
  }

  Statement call_block() {
    const Parameters list = parameters();
    const std::string name = lexer_.take_name();
    const ArgumentList given = parse_arguments(lexer_);
    return printing([=, inside = block_until("endcall")](Scope& scope) {
      const Macro caller = make_macro(list, inside, scope);
      return scope.call(name, given(scope), &caller);
    });
  }

  Lexer lexer_;
};

}  // namespace

std::string render(const std::string& source, const Json& variables) {
  if (!generate::is_utf8(source)) fail("is not UTF-8 text");
  reset_work();
  Scope scope;
  for (const auto& [name, value] : variables.items()) scope.variables[name] = value_of(value);
  return output_of(TemplateParser(source).whole(), scope);
}

}  // namespace hexcast::jinja
