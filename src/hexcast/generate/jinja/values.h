#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace hexcast::jinja {

class Value;
using Values = std::vector<Value>;

/// One of Python's values. A copy is cheap. Only a namespace can change, and all its copies see the change.
class Value {
 public:
  /// A Generator is what filters such as `select` give. It is true even when it is empty.
  enum class Type : uint8_t { Undefined, None, Bool, Int, Float, String, List, Tuple, Generator, Dict, Namespace };

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor): a number or a string is a value, as in Python.
  Value(std::nullptr_t) : type_(Type::None) {}
  template <std::integral Integer>
  Value(Integer number) : type_(std::same_as<Integer, bool> ? Type::Bool : Type::Int), integer_(number) {}
  Value(double number) : type_(Type::Float), real_(number) {}
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  // NOLINTEND(google-explicit-constructor)

  static Value list(Values items, Type type = Type::List);
  static Value tuple(Values items) { return list(std::move(items), Type::Tuple); }
  /// A repeated key keeps its first position and its last value.
  static Value dict(const std::vector<std::pair<Value, Value>>& entries, Type type = Type::Dict);

  Type type() const { return type_; }
  const char* type_name() const;
  bool is(Type type) const { return type_ == type; }
  bool is_defined() const { return !is(Type::Undefined); }
  /// Whether an optional argument is neither left out nor None.
  bool is_given() const { return is_defined() && !is(Type::None); }
  bool is_integral() const { return is(Type::Int) || is(Type::Bool); }
  bool is_number() const { return is_integral() || is(Type::Float); }
  bool is_sequence() const { return is(Type::List) || is(Type::Tuple); }
  Value or_else(const Value& fallback) const { return is_given() ? *this : fallback; }

  // Each accessor fails on a value of another type.
  int64_t integer() const;
  double real() const;
  const std::string& string() const;
  const Values& keys() const;
  /// A sequence's items, or a dict's values.
  const Values& items() const;

  /// Looks a key up in a dict or a namespace. Returns null if the key is missing.
  const Value* find(const Value& key) const;
  void set_attribute(const std::string& name, const Value& value) const;

 private:
  struct Contents {
    std::string text = {};
    Values keys = {};
    Values items = {};
  };

  void require(bool holds, const char* wanted) const;
  void put(const Value& key, const Value& value) const;

  Type type_ = Type::Undefined;
  /// How deeply containers nest in this value.
  int depth_ = 0;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<Contents> contents_;
};

using Type = Value::Type;
using Entries = std::vector<std::pair<Value, Value>>;

struct Arguments {
  Values positional = {};
  Entries named = {};

  /// One value for each parameter, undefined where it is left out. Fails on an argument that has no parameter.
  Values bind_all(const std::vector<std::string>& parameters) const;

  template <class... Names>
  std::array<Value, sizeof...(Names)> bind(Names... parameters) const {
    std::array<Value, sizeof...(Names)> bound;
    const Values values = bind_all({parameters...});
    std::copy(values.begin(), values.end(), bound.begin());
    return bound;
  }
};

bool is_true(const Value& value);
bool are_equal(const Value& a, const Value& b);
/// Fails where Python has no order.
bool is_less(const Value& a, const Value& b);
/// What a loop sees: a list's items, a dict's keys, or a string's characters.
Values items_of(const Value& value);
/// A dict's keys and values, as tuples.
Values pairs_of(const Value& dict);

}  // namespace hexcast::jinja
