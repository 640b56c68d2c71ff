#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hexcast::jinja {

struct Lexeme {
  /// A tag opens with the symbol "{{" or "{%", and closes with TagEnd. Symbols are names and operators.
  enum class Kind : uint8_t { Text, String, Number, Symbol, TagEnd, End };

  Kind kind;
  std::string text;
};

/// A cursor over a template's lexemes. Comments and the white space that tags strip are gone.
class Lexer {
 public:
  explicit Lexer(std::string source);

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)]; }
  const Lexeme& take();
  bool is_at(std::string_view symbol, size_t ahead = 0) const;
  /// Takes the symbol if it comes next.
  bool accept(std::string_view symbol);
  void expect(std::string_view symbol);
  void expect_tag_end();
  std::string take_name();
  [[noreturn]] void refuse() const;

 private:
  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
};

}  // namespace hexcast::jinja
