#include "hexcast/generate/jinja/template.h"

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/expression.h"
#include "hexcast/generate/jinja/limits.h"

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

void assign(Scope& scope, const std::vector<std::string>& names, const Value& value) {
  for (size_t i = 0; i < names.size(); ++i) scope.variables[names[i]] = names.size() > 1 ? look_up(value, i) : value;
}

Value loop_facts(const std::vector<Value>& items, size_t i) {
  const size_t count = items.size();
  return {{"index0", i},
          {"index", i + 1},
          {"revindex0", count - i - 1},
          {"revindex", count - i},
          {"first", i == 0},
          {"last", i + 1 == count},
          {"length", count},
          {"previtem", i > 0 ? items[i - 1] : undefined()},
          {"nextitem", i + 1 < count ? items[i + 1] : undefined()}};
}

class Parser {
 public:
  explicit Parser(const std::string& source) : lexer_(source) {}

  Statement whole() {
    Statement all = body();
    if (lexer_.peek().kind != Kind::End) fail("{} has no beginning", lexer_.peek(1).text);
    return all;
  }

 private:
  /// Up to the tag that ends or divides a block.
  Statement body() {
    std::vector<Statement> statements;
    const auto is_at_end = [&] {
      const std::string& word = lexer_.peek(1).text;
      return lexer_.is_at("{%") && (word.starts_with("end") || word == "else" || word == "elif");
    };
    while (lexer_.peek().kind != Kind::End && !is_at_end()) statements.push_back(statement());
    return [statements](Scope& scope, std::string& output) {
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

  static Statement printing(const Expression& value) {
    return [value](Scope& scope, std::string& output) {
      output += text_of(value(scope));
      return Flow::Next;
    };
  }

  Statement statement() {
    if (lexer_.peek().kind == Kind::Text)
      return printing([text = lexer_.take().text](Scope&) { return counted(text); });
    if (lexer_.accept("{{")) {
      const Expression value = parse_expression(lexer_);
      lexer_.expect_tag_end();
      return printing(value);
    }
    lexer_.expect("{%");
    const std::string word = lexer_.take_name();
    if (word == "if") return branch();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return macro();
    if (word == "generation") {
      Statement inside = block();
      expect_tag("endgeneration");
      return inside;
    }
    if (word != "break" && word != "continue") fail("hexcast lacks the tag {}", word);
    lexer_.expect_tag_end();
    return [word](Scope&, std::string&) { return word == "break" ? Flow::Break : Flow::Continue; };
  }

  /// An optional `else` block, and the tag that ends all.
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
    std::vector<std::string> list = {lexer_.take_name()};
    while (lexer_.accept(",")) list.push_back(lexer_.take_name());
    return list;
  }

  Statement loop() {
    const std::vector<std::string> variables = names();
    lexer_.expect("in");
    const Expression list = parse_expression(lexer_, false);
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
        Scope inner = {&scope, {{"loop", counted(loop_facts(items, i))}}};
        assign(inner, variables, items[i]);
        if (turn(inner, output) == Flow::Break) break;
      }
      return items.empty() ? if_empty(scope, output) : Flow::Next;
    };
  }

  Statement assignment() {
    const std::vector<std::string> variables = names();
    const std::string field = lexer_.accept(".") ? lexer_.take_name() : "";
    Expression value;
    if (lexer_.accept("=")) {
      value = parse_expression(lexer_);
      lexer_.expect_tag_end();
    } else {
      value = [inside = block()](Scope& scope) { return Value(output_of(inside, scope)); };
      expect_tag("endset");
    }
    return [=](Scope& scope, std::string&) {
      const Value result = value(scope);
      if (field.empty()) {
        assign(scope, variables, result);
      } else if (Value* space = scope.find(variables[0])) {
        (*space)[field] = result;
      } else {
        fail("the namespace {} is undefined", variables[0]);
      }
      return Flow::Next;
    };
  }

  Statement macro() {
    const std::string name = lexer_.take_name();
    std::vector<std::pair<std::string, Expression>> parameters;
    for (lexer_.expect("("); !lexer_.accept(")"); lexer_.accept(",")) {
      const std::string parameter = lexer_.take_name();
      parameters.emplace_back(parameter, lexer_.accept("=") ? parse_expression(lexer_) : nullptr);
    }
    const Statement inside = block();
    expect_tag("endmacro");
    return [=](Scope& scope, std::string&) {
      scope.macros[name] = [=, &scope](const Arguments& arguments) {
        Scope inner = {&scope};
        for (size_t i = 0; i < parameters.size(); ++i) {
          const auto& [parameter, fallback] = parameters[i];
          inner.variables[parameter] = arguments.get(i, parameter, fallback ? fallback(inner) : undefined());
        }
        return Value(output_of(inside, inner));
      };
      return Flow::Next;
    };
  }

  Lexer lexer_;
};

}  // namespace

std::string render(const std::string& source, const Value& variables) {
  reset_work();
  // Templates ask whether this function is defined.
  Scope scope = {nullptr, {{"strftime_now", true}}};
  for (const auto& [name, value] : variables.items()) scope.variables[name] = value;
  try {
    return output_of(Parser(source).whole(), scope);
  } catch (const Value::exception& error) {
    fail("{}", error.what());
  }
}

}  // namespace hexcast::jinja
