#include "hexcast/generate/jinja/lexer.h"

#include <algorithm>
#include <cctype>

#include "hexcast/base/error.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

using Kind = Lexeme::Kind;

constexpr std::string_view kSpaces = " \t\n\v\f\r";

bool is_digit(char each) { return each >= '0' && each <= '9'; }
bool is_in_name(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_'; }

std::string take(std::string_view& rest, size_t count) {
  const std::string taken(rest.substr(0, count));
  rest.remove_prefix(taken.size());
  return taken;
}

void skip_spaces(std::string_view& rest) { take(rest, rest.find_first_not_of(kSpaces)); }

std::string take_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "ntr\\'\"";
  constexpr std::string_view kMeanings = "\n\t\r\\'\"";
  const std::string letter = take(rest, 1);
  if (letter == "\n") return "";
  if (letter == "u" || letter == "x")
    return generate::utf8_of(std::strtoul(take(rest, letter == "u" ? 4 : 2).c_str(), nullptr, 16));
  const size_t index = letter.empty() ? std::string::npos : kLetters.find(letter);
  return index != std::string::npos ? std::string(1, kMeanings[index]) : "\\" + letter;
}

std::string take_string(std::string_view& rest) {
  const std::string quote = take(rest, 1);
  std::string text;
  for (std::string each = take(rest, 1); each != quote; each = take(rest, 1)) {
    if (each.empty()) fail("a string does not end");
    text += each == "\\" ? take_escape(rest) : each;
  }
  return text;
}

Lexeme take_lexeme(std::string_view& rest) {
  if (rest[0] == '"' || rest[0] == '\'') return {Kind::String, take_string(rest)};
  if (is_digit(rest[0])) {
    size_t length = std::ranges::find_if_not(rest, is_digit) - rest.begin();
    if (length + 1 < rest.size() && rest[length] == '.' && is_digit(rest[length + 1]))
      length = std::find_if_not(rest.begin() + length + 1, rest.end(), is_digit) - rest.begin();
    return {Kind::Number, take(rest, length)};
  }
  if (is_in_name(rest[0])) return {Kind::Symbol, take(rest, std::ranges::find_if_not(rest, is_in_name) - rest.begin())};
  for (const std::string_view pair : {"==", "!=", "<=", ">=", "//"}) {
    if (rest.starts_with(pair)) return {Kind::Symbol, take(rest, 2)};
  }
  return {Kind::Symbol, take(rest, 1)};
}

/// Up to and including its end. Returns the sign before that: '-', '+' or 0.
char take_tag(std::string_view& rest, std::string_view end, std::vector<Lexeme>& lexemes) {
  int open_braces = 0;
  for (skip_spaces(rest); !rest.empty(); skip_spaces(rest)) {
    const size_t sign = rest[0] == '-' || rest[0] == '+' ? 1 : 0;
    if (open_braces == 0 && rest.substr(sign).starts_with(end)) {
      lexemes.push_back({Kind::TagEnd, take(rest, sign + end.size())});
      return sign > 0 ? lexemes.back().text[0] : '\0';
    }
    if (rest[0] == '{') ++open_braces;
    if (rest[0] == '}') --open_braces;
    lexemes.push_back(take_lexeme(rest));
  }
  fail("a tag lacks its {}", end);
}

char take_comment(std::string_view& rest) {
  if (rest.find("#}") == std::string_view::npos) fail("a comment does not end");
  const std::string comment = take(rest, rest.find("#}"));
  take(rest, 2);
  return comment.ends_with('-') ? '-' : '\0';
}

}  // namespace

Lexer::Lexer(std::string source) {
  source = replaced(source, "\r\n", "\n");
  if (source.ends_with('\n')) source.pop_back();
  for (std::string_view rest = source; !rest.empty();) {
    const bool starts_a_line = rest.data() == source.data() || *(rest.data() - 1) == '\n';
    std::string text = jinja::take(rest, std::min({rest.find("{{"), rest.find("{%"), rest.find("{#")}));
    const std::string opening = jinja::take(rest, 2);
    const std::string sign = rest.starts_with('-') || rest.starts_with('+') ? jinja::take(rest, 1) : "";
    const bool is_block = opening == "{%" || opening == "{#";
    if (sign == "-") text.erase(text.find_last_not_of(kSpaces) + 1);
    if (const size_t last = text.find_last_not_of(" \t"); is_block && sign.empty()) {
      if (last == std::string::npos ? starts_a_line : text[last] == '\n') text.erase(last + 1);
    }
    lexemes_.push_back({Kind::Text, text});
    if (opening.empty()) break;

    if (opening != "{#") lexemes_.push_back({Kind::Symbol, opening});
    const char closing = opening == "{#" ? take_comment(rest) : take_tag(rest, is_block ? "%}" : "}}", lexemes_);
    if (closing == '-') skip_spaces(rest);
    if (closing == '\0' && is_block && rest.starts_with('\n')) rest.remove_prefix(1);
  }
  lexemes_.push_back({Kind::End, "the end"});
}

const Lexeme& Lexer::take() {
  if (peek().kind == Kind::End) refuse();
  return lexemes_[next_++];
}

bool Lexer::is_at(std::string_view symbol, size_t ahead) const {
  return peek(ahead).kind == Kind::Symbol && peek(ahead).text == symbol;
}

bool Lexer::accept(std::string_view symbol) {
  if (!is_at(symbol)) return false;
  ++next_;
  return true;
}

void Lexer::expect(std::string_view symbol) {
  if (!accept(symbol)) refuse();
}

void Lexer::expect_tag_end() {
  if (peek().kind != Kind::TagEnd) refuse();
  ++next_;
}

std::string Lexer::take_name() {
  if (peek().kind != Kind::Symbol || !is_in_name(peek().text[0])) refuse();
  return take().text;
}

void Lexer::refuse() const { fail("hexcast did not expect {} there", peek().text); }

}  // namespace hexcast::jinja
