#include "hexcast/generate/jinja/values.h"

#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return text_of(container).find(item.get<std::string>()) != std::string::npos;
  return std::ranges::count(items_of(container), item) > 0;
}

Value arithmetic(const std::string& symbol, const Value& left, const Value& right) {
  const auto number = [](const Value& each) {
    return each.is_boolean() ? (each == true ? 1.0 : 0.0) : each.get<double>();
  };
  const double a = number(left);
  const double b = number(right);
  const std::map<std::string, double> results = {{"+", a + b},
                                                 {"-", a - b},
                                                 {"*", a * b},
                                                 {"/", a / b},
                                                 {"//", std::floor(a / b)},
                                                 {"%", a - b * std::floor(a / b)}};
  const double result = results.at(symbol);
  if (!(std::abs(result) < kLargestNumber)) fail("{} {} {} has no value", a, symbol, b);
  return left.is_number_float() || right.is_number_float() || symbol == "/" ? Value(result)
                                                                            : Value(std::llround(result));
}

}  // namespace

bool is_true(const Value& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  if (value.is_structured()) return !value.empty();
  return !value.is_discarded() && !value.is_null() && value != false && value != 0;
}

std::string text_of(const Value& value) {
  if (value.is_string()) return value;
  if (value.is_discarded()) return "";
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value == true ? "True" : "False";
  if (value.is_structured()) fail("hexcast cannot print a list or a dict as Python does");
  return value.dump();
}

std::vector<Value> items_of(const Value& value) {
  std::vector<Value> items;
  if (value.is_string()) {
    for (std::string_view rest = value.get_ref<const std::string&>(); !rest.empty();) {
      const size_t length = std::max<size_t>(generate::character_length(rest), 1);
      items.emplace_back(rest.substr(0, length));
      rest.remove_prefix(length);
    }
  } else if (value.is_structured()) {
    for (const auto& [key, item] : value.items()) items.push_back(value.is_object() ? Value(key) : item);
  } else if (!value.is_discarded()) {
    fail("{} has no items", text_of(value));
  }
  return items;
}

Value look_up(const Value& container, const Value& key) {
  if (container.is_discarded()) fail("it looks for {} in something undefined", text_of(key));
  if (container.is_object()) return container.value(text_of(key), undefined());
  if (!key.is_number_integer() || !(container.is_array() || container.is_string())) return undefined();
  const std::vector<Value> items = items_of(container);
  const int64_t index = key.get<int64_t>() + (key < 0 ? std::ssize(items) : 0);
  return index >= 0 && index < std::ssize(items) ? items[index] : undefined();
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const std::vector<Value> items = items_of(sequence);
  const int64_t stride = step.is_null() ? 1 : step.get<int64_t>();
  if (stride == 0) fail("a slice has a step of 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + std::ssize(items);
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is_null()) return fallback;
    return std::clamp(given.get<int64_t>() + (given < 0 ? std::ssize(items) : 0), lowest, highest);
  };
  const int64_t end = bound(stop, stride > 0 ? highest : lowest);
  Value picked = Value::array();
  for (int64_t i = bound(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end; i += stride)
    picked.push_back(items[i]);
  return sequence.is_string() ? apply_filter(picked, "join", {}) : picked;
}

Value apply_operator(const std::string& symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") return (a == b || (a.is_discarded() && b.is_discarded())) == (symbol == "==");
  if (symbol == "in") return contains(b, a);
  if (symbol == "~") return text_of(a) + text_of(b);
  if (a.is_discarded() || b.is_discarded()) fail("an operand of {} is undefined", symbol);
  if (symbol[0] == '<') return a < b || (symbol == "<=" && a == b);
  if (symbol[0] == '>') return a > b || (symbol == ">=" && a == b);
  if (symbol == "+" && a.is_string()) return a.get<std::string>() + b.get<std::string>();
  if (symbol == "+" && a.is_array()) {
    Value both = a;
    both.insert(both.end(), b.begin(), b.end());
    return both;
  }
  return arithmetic(symbol, a, b);
}

}  // namespace hexcast::jinja
