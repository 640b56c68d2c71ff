#include "hexcast/generate/jinja/limits.h"

#include "hexcast/base/error.h"

namespace hexcast::jinja {
namespace {

thread_local int levels_entered = 0;
thread_local size_t work_done = 0;

}  // namespace

Level::Level() {
  if (levels_entered == kDeepest) fail("nests more than {} levels deep", kDeepest);
  ++levels_entered;
}

Level::~Level() { --levels_entered; }

void reset_work() { work_done = 0; }

void count_bytes(size_t size, size_t count) {
  constexpr size_t kMostWork = 200'000'000;
  if (size > 0 && count > (kMostWork - work_done) / size) fail("takes too much work; it may loop forever");
  work_done += size * count;
}

void count_items(size_t count) {
  constexpr size_t kWorkOfAnItem = 50;
  count_bytes(kWorkOfAnItem, count);
}

}  // namespace hexcast::jinja
