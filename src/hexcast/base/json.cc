#include "hexcast/base/json.h"

namespace hexcast {
namespace {

/// Calls `visit(position, depth, opens)` for each bracket outside of strings. The root's brackets have depth 1.
template <class Visit>
void for_each_bracket(std::string_view json, Visit visit) {
  constexpr int64_t kDeepest = 200;
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    switch (json[i]) {
      case '\\': ++i; break;
      case '"': is_quoted = !is_quoted; break;
      case '[':
      case '{':
        if (!is_quoted) visit(i, ++depth, true);
        break;
      case ']':
      case '}':
        if (!is_quoted) visit(i, depth--, false);
        break;
      default: break;
    }
    if (depth > kDeepest) fail("its JSON nests more than {} levels deep", kDeepest);
  }
}

}  // namespace

std::string_view shallow(std::string_view json) {
  for_each_bracket(json, [](size_t /*position*/, int64_t /*depth*/, bool /*opens*/) {});
  return json;
}

JsonOutline::JsonOutline(std::string_view json, int64_t depth) {
  std::string outline;
  size_t done = 0;
  for_each_bracket(json, [&](size_t position, int64_t its_depth, bool opens) {
    if (its_depth != depth) return;
    const std::string_view passed = json.substr(done, position - done + (opens ? 0 : 1));
    done += passed.size();
    if (opens) {
      outline += passed;
    } else {
      outline += format("[{}]", pieces_.size());
      pieces_.push_back(passed);
    }
  });
  root_ = nlohmann::json::parse(outline.append(json.substr(done)));
}

nlohmann::json JsonOutline::whole(const nlohmann::json& value) const {
  return value.is_array() ? nlohmann::json::parse(pieces_.at(value.at(0))) : value;
}

}  // namespace hexcast
