#include <algorithm>
#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/builtins.h"
#include "hexcast/generate/jinja/limits.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

bool contains(const Value& container, const Value& item) {
  if (container.is(Type::String)) return container.string().find(item.string()) != std::string::npos;
  return std::ranges::any_of(items_of(container), [&](const Value& each) { return are_equal(each, item); });
}

double real_result(const std::string& symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "**") return std::pow(a, b);
  if (symbol == "/") return a / b;
  const double truncated = std::fmod(a, b);
  const double remainder = truncated != 0 && (truncated < 0) != (b < 0) ? truncated + b : truncated;
  return symbol == "%" ? remainder : std::round((a - remainder) / b);
}

Value arithmetic(const std::string& symbol, const Value& a, const Value& b) {
  if (!a.is_number() || !b.is_number()) fail("cannot apply {} to {} and {}", symbol, a.type_name(), b.type_name());
  const double result = real_result(symbol, a.real(), b.real());
  const bool is_integral = a.is_integral() && b.is_integral() && symbol != "/" && (symbol != "**" || b.integer() >= 0);
  // A double holds every integer below this limit exactly.
  constexpr double kLargestExact = 0x1p53;
  const double largest = std::max({std::abs(a.real()), std::abs(b.real()), std::abs(result)});
  if (!std::isfinite(result) || (is_integral && largest >= kLargestExact))
    fail("{} {} {} is too large or has no value", repr_of(a), symbol, repr_of(b));
  return is_integral ? Value(std::llround(result)) : Value(result);
}

Value repeated(const Value& sequence, int64_t count) {
  if (count <= 0 || !is_true(sequence)) return slice(sequence, 0, 0, nullptr);
  if (sequence.is(Type::String)) {
    count_bytes(sequence.string().size(), count);
    std::string text;
    while (count-- > 0) text += sequence.string();
    return text;
  }
  Values items;
  while (count-- > 0) std::ranges::copy(items_of(sequence), std::back_inserter(items));
  return Value::list(items, sequence.type());
}

template <class Sequence>
Sequence sliced(const Sequence& items, const Value& start, const Value& stop, const Value& step) {
  const int64_t size = std::ssize(items);
  const int64_t stride = std::clamp(step.or_else(1).integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice has a step of 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is(Type::None)) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, highest);
  };
  const int64_t end = bound(stop, stride > 0 ? highest : lowest);
  Sequence picked;
  for (int64_t i = bound(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end; i += stride)
    picked.push_back(items[i]);
  return picked;
}

}  // namespace

Value look_up(const Value& container, const Value& key) {
  if (!container.is_defined()) fail("it looks for {} in something undefined", text_of(key));
  if (container.is(Type::Dict) || container.is(Type::Namespace)) {
    const Value* found = container.find(key);
    return found != nullptr ? *found : Value();
  }
  if (!key.is_integral()) return {};
  if (container.is(Type::String)) {
    const std::u32string characters = generate::code_points_of(container.string());
    const int64_t index = key.integer() + (key.integer() < 0 ? std::ssize(characters) : 0);
    return index >= 0 && index < std::ssize(characters) ? generate::utf8_of(characters[index]) : Value();
  }
  if (!container.is_sequence()) return {};
  const Values& items = container.items();
  const int64_t index = key.integer() + (key.integer() < 0 ? std::ssize(items) : 0);
  return index >= 0 && index < std::ssize(items) ? items[index] : Value();
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  if (sequence.is_sequence()) return Value::list(sliced(sequence.items(), start, stop, step), sequence.type());
  if (!sequence.is(Type::String)) fail("cannot slice {}", sequence.type_name());
  return generate::utf8_of(sliced(generate::code_points_of(sequence.string()), start, stop, step));
}

Value apply_operator(const std::string& symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") return are_equal(a, b) == (symbol == "==");
  if (symbol == "in" || symbol == "not in") return contains(b, a) == (symbol == "in");
  if (symbol == "~") return text_of(a) + text_of(b);
  if (symbol[0] == '<') return is_less(a, b) || (symbol == "<=" && are_equal(a, b));
  if (symbol[0] == '>') return is_less(b, a) || (symbol == ">=" && are_equal(a, b));
  if (symbol == "%" && a.is(Type::String)) return format_with_percent(a.string(), b);
  if (symbol == "+" && a.is(Type::String) && b.is(Type::String)) return a.string() + b.string();
  if (symbol == "+" && a.is_sequence() && a.type() == b.type()) {
    Values both = a.items();
    both.insert(both.end(), b.items().begin(), b.items().end());
    return Value::list(both, a.type());
  }
  if (symbol == "*" && (a.is_sequence() || a.is(Type::String))) return repeated(a, b.integer());
  if (symbol == "*" && (b.is_sequence() || b.is(Type::String))) return repeated(b, a.integer());
  return arithmetic(symbol, a, b);
}

}  // namespace hexcast::jinja
