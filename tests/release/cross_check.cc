// Random graphs on the engine against the reference. It needs no test library, as those are built for the host alone.

#include <cstdio>

#include "hexcast/engine/engine.h"
#include "hexcast/ir/reference.h"
#include "hexcast/passes/passes.h"
#include "random_graphs.h"

int main() {
  using namespace hexcast;
  constexpr int kSeeds = 200;
  int failures = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const test::RandomGraph drawn = test::draw_graph(seed);
    const Tensors found = engine::Engine(passes::lay_out(drawn.graph)).run(drawn.sample);
    if (test::sqnr_db(ir::run_reference(drawn.graph, drawn.sample), found) > 90) continue;
    std::printf("seed %d disagrees:\n%s\n", seed, to_string(drawn.graph).c_str());
    ++failures;
  }
  std::printf("%d of %d graphs agree\n", kSeeds - failures, kSeeds);
  return failures == 0 ? 0 : 1;
}
