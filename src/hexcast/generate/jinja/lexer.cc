#include "hexcast/generate/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/builtins.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

using Kind = Lexeme::Kind;

bool is_digit(char each) { return each >= '0' && each <= '9'; }
bool is_in_name(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_'; }

std::string take(std::string_view& rest, size_t count) {
  const std::string taken(rest.substr(0, count));
  rest.remove_prefix(taken.size());
  return taken;
}

void skip_spaces(std::string_view& rest) {
  while (!rest.empty()) {
    const size_t length = generate::character_length(rest);
    if (length == 0 || !is_python_space(generate::code_points_of(rest.substr(0, length))[0])) return;
    rest.remove_prefix(length);
  }
}

std::string without_last_spaces(const std::string& text) { return call_string_method(text, "rstrip", {}).string(); }

/// Reads a code point of `fewest` to `most` digits, and returns it as UTF-8.
std::string take_code_point(std::string_view& rest, size_t fewest, size_t most, int base) {
  const std::string_view digits = rest.substr(0, most);
  uint32_t number = 0;
  const size_t count = std::from_chars(digits.data(), digits.data() + digits.size(), number, base).ptr - digits.data();
  if (count < fewest || number > 0x10FFFF || (number >= 0xD800 && number <= 0xDFFF))
    fail("a string has an escape that names no character");
  rest.remove_prefix(count);
  return generate::utf8_of(number);
}

std::string take_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "abfntrv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\t\r\v\\'\"";
  if (!rest.empty() && rest[0] >= '0' && rest[0] <= '7') return take_code_point(rest, 1, 3, 8);
  const std::string letter = take(rest, 1);
  if (letter == "\n") return "";
  if (letter == "x") return take_code_point(rest, 2, 2, 16);
  if (letter == "u") return take_code_point(rest, 4, 4, 16);
  if (letter == "U") return take_code_point(rest, 8, 8, 16);
  if (letter == "N") fail("hexcast lacks escapes that give a character's name");
  const size_t index = letter.empty() ? std::string::npos : kLetters.find(letter);
  return index != std::string::npos ? std::string(1, kMeanings[index]) : "\\" + letter;
}

std::string take_string(std::string_view& rest) {
  const std::string quote = take(rest, 1);
  std::string text;
  for (std::string each = take(rest, 1); each != quote; each = take(rest, 1)) {
    if (each.empty()) fail("a string is not terminated");
    text += each == "\\" ? take_escape(rest) : each;
  }
  return text;
}

/// After a dot, a number is an index, and so has no fraction.
std::string take_digits(std::string_view& rest, bool follows_a_dot) {
  const auto digit_at = [&](size_t place) { return place < rest.size() && is_digit(rest[place]); };
  const auto take_run = [&] { return replaced(take(rest, rest.find_first_not_of("0123456789_")), "_", ""); };
  std::string number = take_run();
  if (follows_a_dot) return number;
  if (rest.starts_with('.') && digit_at(1)) {
    number += take(rest, 1);
    number += take_run();
  }
  const size_t marks = rest.size() > 1 && (rest[1] == '-' || rest[1] == '+') ? 2 : 1;
  if ((rest.starts_with('e') || rest.starts_with('E')) && digit_at(marks)) {
    number += take(rest, marks);
    number += take_run();
  }
  return number;
}

Lexeme take_lexeme(std::string_view& rest, const Lexeme& previous) {
  if (rest[0] == '"' || rest[0] == '\'') return {Kind::String, take_string(rest)};
  if (is_digit(rest[0]))
    return {Kind::Number, take_digits(rest, previous.kind == Kind::Symbol && previous.text == ".")};
  if (is_in_name(rest[0])) return {Kind::Symbol, take(rest, std::ranges::find_if_not(rest, is_in_name) - rest.begin())};
  for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
    if (rest.starts_with(pair)) return {Kind::Symbol, take(rest, 2)};
  }
  return {Kind::Symbol, take(rest, 1)};
}

/// Lexes a tag, including its closing delimiter. Returns the sign before that delimiter: '-', '+' or 0.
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
    lexemes.push_back(take_lexeme(rest, lexemes.back()));
  }
  fail("a tag lacks its {}", end);
}

char take_comment(std::string_view& rest) {
  if (rest.find("#}") == std::string_view::npos) fail("a comment is not terminated");
  const std::string comment = take(rest, rest.find("#}"));
  take(rest, 2);
  return comment.ends_with('-') || comment.ends_with('+') ? comment.back() : '\0';
}

/// Takes off the white space that the opening of a tag strips from the text before it.
std::string stripped_before(const std::string& text, std::string_view opening, bool starts_a_line) {
  if (opening.ends_with('-')) return without_last_spaces(text);
  if (opening != "{%" && opening != "{#") return text;
  const size_t line = text.rfind('\n') + 1;
  const bool is_indent = (line > 0 || starts_a_line) && without_last_spaces(text.substr(line)).empty();
  return is_indent ? text.substr(0, line) : text;
}

/// The length of the next opening of a tag, with its sign.
size_t opening_length(std::string_view rest) { return rest.size() > 2 && (rest[2] == '-' || rest[2] == '+') ? 3 : 2; }

/// The length of the text before the next tag.
size_t text_length(std::string_view rest) {
  size_t at = rest.find('{');
  while (at < rest.size() - 1 && std::string_view("{%#").find(rest[at + 1]) == std::string_view::npos)
    at = rest.find('{', at + 1);
  return at < rest.size() - 1 ? at : rest.size();
}

/// The length of the text before the tag endraw.
size_t raw_length(std::string_view rest) {
  for (size_t at = rest.find("{%"); at != std::string_view::npos; at = rest.find("{%", at + 1)) {
    std::string_view inside = rest.substr(at + opening_length(rest.substr(at)));
    skip_spaces(inside);
    if (inside.starts_with("endraw")) return at;
  }
  fail("endraw is missing");
}

}  // namespace

Lexer::Lexer(std::string source) {
  source = replaced(replaced(source, "\r\n", "\n"), "\r", "\n");
  if (source.ends_with('\n')) source.pop_back();
  bool is_raw = false;
  for (std::string_view rest = source; !rest.empty();) {
    const bool starts_a_line = rest.data() == source.data() || *(rest.data() - 1) == '\n';
    const std::string text = jinja::take(rest, is_raw ? raw_length(rest) : text_length(rest));
    const std::string opening = jinja::take(rest, opening_length(rest));
    lexemes_.push_back({Kind::Text, stripped_before(text, opening, starts_a_line)});
    if (opening.empty()) break;

    const bool is_comment = opening.starts_with("{#");
    const bool is_block = !opening.starts_with("{{");
    const size_t first = lexemes_.size();
    if (!is_comment) lexemes_.push_back({Kind::Symbol, opening.substr(0, 2)});
    const char closing = is_comment ? take_comment(rest) : take_tag(rest, is_block ? "%}" : "}}", lexemes_);
    // A raw block is only text to the parser, so its two tags are dropped.
    const bool was_raw = is_raw;
    is_raw = is_block && lexemes_.size() == first + 3 && lexemes_[first + 1].text == "raw";
    if (is_raw || was_raw) lexemes_.resize(first);
    if (closing == '-') skip_spaces(rest);
    if (closing == '\0' && is_block && !is_raw && rest.starts_with('\n')) rest.remove_prefix(1);
  }
  if (is_raw) fail("endraw is missing");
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
