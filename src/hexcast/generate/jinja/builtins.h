#pragma once

#include "hexcast/generate/jinja/values.h"

// The meaning that Python and Jinja give to operators, functions, methods, filters and tests.

namespace hexcast::jinja {

// operators.cc
/// `container[key]` or `container.key`; undefined if there is no such item.
Value look_up(const Value& container, const Value& key);
/// Each bound may be None.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);
Value apply_operator(const std::string& symbol, const Value& a, const Value& b);

// builtins.cc
bool is_function(const std::string& name);
Value call_function(const std::string& name, const Arguments& arguments);
Value call_method(const Value& self, const std::string& name, const Arguments& arguments);
bool passes_test(const Value& self, const std::string& name, const Arguments& arguments);

// strings.cc
Value call_string_method(const std::string& text, const std::string& name, const Arguments& arguments);
/// Matches Python's str.isspace, which accepts more characters than Unicode's white space.
bool is_python_space(char32_t character);

// filters.cc
Value apply_filter(const Value& self, const std::string& name, const Arguments& arguments);

// printing.cc
/// Python's str() and repr().
std::string text_of(const Value& value);
std::string repr_of(const Value& value);
/// Python's json.dumps, with the arguments of transformers' tojson.
std::string to_json(const Value& value, const Arguments& arguments);
/// `pattern % values` and `pattern.format(...)`.
std::string format_with_percent(const std::string& pattern, const Value& values);
std::string format_with_braces(const std::string& pattern, const Arguments& arguments);

}  // namespace hexcast::jinja
