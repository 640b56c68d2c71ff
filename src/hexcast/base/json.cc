#include "hexcast/base/json.h"

namespace hexcast {

std::string_view shallow(std::string_view json) {
  constexpr int64_t kDeepest = 200;
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    switch (json[i]) {
      case '\\': ++i; break;
      case '"': is_quoted = !is_quoted; break;
      case '[':
      case '{': depth += is_quoted ? 0 : 1; break;
      case ']':
      case '}': depth -= is_quoted ? 0 : 1; break;
      default: break;
    }
    if (depth > kDeepest) fail("its JSON nests more than {} levels deep", kDeepest);
  }
  return json;
}

}  // namespace hexcast
