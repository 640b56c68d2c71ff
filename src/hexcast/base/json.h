#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/file.h"

/// Checks each conversion to an integer. By itself, nlohmann/json truncates a fraction, and a number that does not fit
/// wraps or is undefined behaviour. So every file includes that library through this header.
template <class Integer>
  requires std::is_integral_v<Integer> && (sizeof(Integer) > 1)
struct nlohmann::adl_serializer<Integer> {
  template <class AnyJson>
  static void from_json(const AnyJson& json, Integer& value) {
    using Limits = std::numeric_limits<Integer>;
    bool fits = true;
    if (const auto* real = json.template get_ptr<const double*>()) {
      fits = *real == std::floor(*real) && *real >= static_cast<double>(Limits::min()) &&
             *real < std::ldexp(1, Limits::digits);
    } else if (json.is_number_unsigned()) {
      fits = std::in_range<Integer>(*json.template get_ptr<const uint64_t*>());
    } else if (json.is_number_integer()) {
      fits = std::in_range<Integer>(*json.template get_ptr<const int64_t*>());
    }
    if (!fits)
      hexcast::fail("needs a whole number from {} to {}, but has {}", Limits::min(), Limits::max(), json.dump());
    nlohmann::from_json(json, value);
  }

  template <class AnyJson>
  static void to_json(AnyJson& json, Integer value) {
    nlohmann::to_json(json, value);
  }
};

namespace hexcast {

using Json = nlohmann::ordered_json;

/// Fails on JSON that nests so deeply that copying or walking it could overflow the stack. Returns the text unchanged.
std::string_view shallow(std::string_view json);

/// Parses JSON lazily, where the whole tree would be large and slow to build. The objects and arrays at `depth` (the
/// root is at 1) stay text until they are asked for. The text must outlive the outline.
class JsonOutline {
 public:
  JsonOutline(std::string_view json, int64_t depth);

  /// In this tree, each unparsed object or array is a placeholder: an array of one number.
  const nlohmann::json& root() const { return root_; }
  /// Parses the value that a placeholder stands for. A scalar is returned unchanged.
  nlohmann::json whole(const nlohmann::json& value) const;

 private:
  nlohmann::json root_;
  std::vector<std::string_view> pieces_;
};

/// Runs `work`, and turns a fault in JSON, such as a missing key, into an Error that names `where`.
template <class Work>
auto with_json_context(std::string_view where, Work&& work) {
  return with_context(where, [&] {
    try {
      return work();
    } catch (const Json::exception& error) {
      // The library's messages begin with a code in brackets.
      const std::string_view message = error.what();
      fail("{}", trim(message.substr(message.find(']') + 1)));
    }
  });
}

/// Fails unless the file holds an object.
inline Json read_json(const Path& path) {
  const Bytes file = map_file(path);
  return with_json_context(path.string(), [&] {
    Json json = Json::parse(shallow(file.text()));
    if (!json.is_object()) fail("must hold a JSON object");
    return json;
  });
}

/// Invalid UTF-8 bytes, which a name may hold, become U+FFFD. An indent of -1 gives one line.
inline std::string json_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

inline void write_json(const Path& path, const Json& json) { write_file(path, json.dump(2) + "\n"); }

}  // namespace hexcast
