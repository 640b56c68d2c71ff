#pragma once

#include <map>
#include <string>
#include "hexcast/base/json.h"

// Python's meaning of operators, methods, filters and tests, on JSON values.

namespace hexcast::jinja {

using Value = nlohmann::ordered_json;

/// Every number lies below this, so that the sum of two integers cannot overflow.
inline constexpr double kLargestNumber = 0x1p62;

struct Arguments {
  std::vector<Value> positional = {};
  Value named = Value::object();

  Value get(size_t position, const std::string& name, const Value& fallback = nullptr) const {
    return position < positional.size() ? positional[position] : named.value(name, fallback);
  }
};

inline Value undefined() { return Value::value_t::discarded; }

bool is_true(const Value& value);
std::string text_of(const Value& value);
/// What a loop sees: a list's items, a dict's keys, or a string's characters.
std::vector<Value> items_of(const Value& value);

Value look_up(const Value& container, const Value& key);
/// Each bound may be null.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);
Value apply_operator(const std::string& symbol, const Value& a, const Value& b);

Value call_function(const std::string& name, const Arguments& arguments);
Value call_method(const Value& self, const std::string& name, const Arguments& arguments);
Value apply_filter(const Value& self, const std::string& name, const Arguments& arguments);
bool passes_test(const Value& self, const std::string& name, const Arguments& arguments);

}  // namespace hexcast::jinja
