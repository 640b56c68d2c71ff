#include "hexcast/generate/jinja/limits.h"

#include "hexcast/base/error.h"

namespace hexcast::jinja {
namespace {

thread_local int depth = 0;
thread_local size_t work = 0;

void count(const Value& value) {
  constexpr size_t kWorkOfAnItem = 100;
  count_bytes(kWorkOfAnItem + (value.is_string() ? value.get_ref<const std::string&>().size() : 0));
  if (!value.is_structured()) return;
  const Level level;
  for (const Value& item : value) count(item);
}

}  // namespace

Level::Level() {
  constexpr int kDeepest = 100;
  if (depth == kDeepest) fail("nests more than {} levels deep", kDeepest);
  ++depth;
}

Level::~Level() { --depth; }

void reset_work() { work = 0; }

void count_bytes(size_t bytes) {
  constexpr size_t kMostWork = 100'000'000;
  work += bytes;
  if (work > kMostWork) fail("takes too much work; it may loop without end");
}

Value counted(Value value) {
  count(value);
  return value;
}

}  // namespace hexcast::jinja
