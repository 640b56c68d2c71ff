// Seeded random graphs through every stage, each judged by the reference evaluation. HEXCAST_SEEDS=FIRST:COUNT
// chooses the seeds; `make fuzz` runs many.

#include <cstdlib>

#include "emulate.h"
#include "hard_values.h"
#include "hexcast/aten/export.h"
#include "hexcast/aten/speller.h"
#include "hexcast/emit/method_builder.h"
#include "hexcast/engine/engine.h"
#include "hexcast/ir/reference.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/passes/float32_nodes.h"
#include "hexcast/passes/passes.h"
#include "hexcast/runtime/runner.h"
#include "random_graphs.h"
#include "support.h"

namespace hexcast::test {
namespace {

Ints seeds(int64_t usual_count) {
  const char* chosen = std::getenv("HEXCAST_SEEDS");
  if (chosen == nullptr) return sequence(0, usual_count);
  const std::vector<std::string> parts = split(chosen, ':');
  return sequence(std::stoll(parts.at(0)), std::stoll(parts.at(0)) + std::stoll(parts.at(1)));
}

/// The same graph on one of the sweep's kinds of values. Empty if it is not defined on them, or leaves fp16's range.
std::optional<RandomGraph> with_hard_values(RandomGraph drawn, int64_t seed) {
  if (drawn.sample[0].dtype() != DType::F32) return std::nullopt;
  Random random(seed);
  const std::vector<std::string>& kinds = kinds_of_hard_values();
  drawn.sample[0] = hard_values(random, kinds[random.between(1, std::ssize(kinds) - 1)], drawn.sample[0].shape());
  ir::Graph all_values = drawn.graph;
  for (const ir::Node& node : drawn.graph.nodes) all_values.outputs.push_back(node.outputs[0]);
  for (const Tensor& value : ir::run_reference(all_values, drawn.sample)) {
    const auto fits = [](float each) { return std::abs(each) <= ir::kLargestHalf; };
    if (!std::ranges::all_of(value.to_vector<float>(), fits)) return std::nullopt;
  }
  return drawn;
}

void check_passes(const RandomGraph& drawn) {
  const Tensors expected = ir::run_reference(drawn.graph, drawn.sample);
  ir::Graph graph = drawn.graph;
  for (const auto& list : {passes::simplifying_passes(), passes::legalizing_passes(), passes::layout_passes()}) {
    for (const passes::Pass& pass : list) {
      graph = passes::run_passes(graph, {&pass, 1});
      ASSERT_GT(sqnr_db(expected, ir::run_reference(graph, drawn.sample)), 70) << "after " << pass.name;
    }
    const ir::Graph reread = aten::import_program(aten::export_program(aten::plain_model(graph))).graph;
    EXPECT_GT(sqnr_db(ir::run_reference(graph, drawn.sample), ir::run_reference(reread, drawn.sample)), 100)
        << "as ATen";
  }
  EXPECT_GT(sqnr_db(expected, ir::run_reference(passes::hoist_slices(drawn.graph), drawn.sample)), 100) << "hoisted";
}

void check_on_host(const RandomGraph& drawn) {
  check_passes(drawn);
  const Tensors expected = ir::run_reference(drawn.graph, drawn.sample);
  for (const kernels::InstructionSet set : kernels::supported_instruction_sets()) {
    kernels::use_instruction_set(set);
    EXPECT_GT(sqnr_db(expected, engine::Engine(passes::lay_out(drawn.graph)).run(drawn.sample)), 90) << name_of(set);
  }
  const ir::Graph rounded = quantized(drawn.graph, drawn.sample, {quant::find_scheme("16a8w")});
  const ir::Graph prepared = passes::lay_out(passes::hoist_slices(passes::simplify(rounded)));
  const Tensors on_engine = engine::Engine(prepared).run(drawn.sample);
  EXPECT_GT(sqnr_db(ir::run_reference(rounded, drawn.sample), on_engine), 55) << "quantized";
}

/// The share of elements that agree. Rounding may flip a few near ties.
double agreeing_share(const Tensor& expected, const Tensor& actual) {
  const Ints wanted = expected.to_vector<int64_t>();
  const Ints found = actual.to_vector<int64_t>();
  double equal = 0;
  for (size_t i = 0; i < wanted.size(); ++i) equal += wanted[i] == found.at(i) ? 1 : 0;
  return equal / static_cast<double>(wanted.size());
}

/// Where an op amplifies one 8-bit level, as with a coordinate, two right results can lie far apart.
bool is_as_near_the_floats(const RandomGraph& drawn, const Tensors& expected, const Tensors& actual) {
  const Tensors floats = ir::run_reference(drawn.graph, drawn.sample);
  return sqnr_db(floats, actual) > std::max(sqnr_db(floats, expected) - 3, 20.0);
}

void check_on_emulator(const RandomGraph& drawn, const std::string& scheme, double floor_db) {
  const bool has_floats =
      std::ranges::any_of(drawn.graph.values, [](const ir::Value& value) { return is_float(value.type.dtype); });
  if (!has_floats && scheme != "fp16") return;
  const ir::Graph graph =
      scheme == "fp16" ? drawn.graph : quantized(drawn.graph, drawn.sample, {quant::find_scheme(scheme)});
  const Tensors expected = ir::run_reference(graph, drawn.sample);
  try {
    const Emulated emulated = emulate(graph, drawn.sample);
    // At 8 bits, the quantizer gives an angle of many turns to the CPU.
    if (scheme != "8a8w" || std::ranges::none_of(graph.nodes, passes::takes_angle)) {
      EXPECT_EQ(describe(emulated.coverage.on_cpu), "") << scheme;
    }
    if (is_float(expected[0].dtype())) {
      if (scheme == "8a8w" && is_as_near_the_floats(drawn, expected, emulated.outputs)) return;
      EXPECT_GT(sqnr_db(expected, emulated.outputs), floor_db) << scheme;
    } else {
      EXPECT_GE(agreeing_share(expected[0], emulated.outputs[0]), has_floats ? 0.9 : 1) << scheme;
    }
  } catch (const Error& error) {
    ADD_FAILURE() << scheme << ": " << error.what();
  }
}

class EachOp : public testing::TestWithParam<std::string> {};

TEST_P(EachOp, AgreesOnTheHost) {
  for (const int64_t seed : seeds(12)) {
    const RandomGraph drawn = draw_op(GetParam(), seed);
    SCOPED_TRACE(format("seed {}\n{}", seed, to_string(drawn.graph)));
    check_on_host(drawn);
    if (const auto hard = with_hard_values(drawn, seed)) check_passes(*hard);
  }
}

TEST_P(EachOp, AgreesAsCpuKernelsOfTheRuntime) {
  for (const int64_t seed : seeds(4)) {
    const RandomGraph drawn = draw_op(GetParam(), seed);
    for (const ir::Graph& graph : {drawn.graph, passes::lay_out(passes::legalize(drawn.graph))}) {
      SCOPED_TRACE(format("seed {}\n{}", seed, to_string(graph)));
      if (!std::ranges::all_of(graph.nodes, [&](const ir::Node& node) { return aten::has_cpu_kernels(graph, node); }))
        continue;
      compiler::Segment segment = {.on_cpu = true, .inputs = graph.inputs, .outputs = graph.outputs};
      for (const ir::Node& node : graph.nodes) segment.nodes.push_back(&node);
      emit::MethodBuilder builder(graph);
      builder.add_kernels(segment);
      EXPECT_GT(sqnr_db(ir::run_reference(graph, drawn.sample),
                        runtime::Runner(builder.finish(0, false), {}).run(drawn.sample)),
                100);
    }
  }
}

TEST_P(EachOp, AgreesOnTheEmulator) {
  for (const int64_t seed : seeds(1)) {
    const RandomGraph drawn = draw_op(GetParam(), seed);
    SCOPED_TRACE(format("seed {}\n{}", seed, to_string(drawn.graph)));
    check_on_emulator(drawn, "fp16", 40);
    check_on_emulator(drawn, "16a8w", 45);
    check_on_emulator(drawn, "8a8w", 28);
  }
}

INSTANTIATE_TEST_SUITE_P(Differential, EachOp, testing::ValuesIn(op_kinds()),
                         [](const auto& info) { return info.param; });

TEST(Differential, GraphsAgreeOnTheHost) {
  for (const int64_t seed : seeds(150)) {
    const RandomGraph drawn = draw_graph(seed);
    SCOPED_TRACE(format("seed {}\n{}", seed, to_string(drawn.graph)));
    check_on_host(drawn);
    if (const auto hard = with_hard_values(drawn, seed)) check_passes(*hard);
  }
}

TEST(Differential, GraphsAgreeOnTheEmulator) {
  for (const int64_t seed : seeds(20)) {
    const RandomGraph drawn = draw_graph(seed);
    SCOPED_TRACE(format("seed {}\n{}", seed, to_string(drawn.graph)));
    check_on_emulator(drawn, "fp16", 35);
    check_on_emulator(drawn, "16a8w", 35);
    check_on_emulator(drawn, "8a8w", 25);
    if (const auto hard = with_hard_values(drawn, seed)) {
      check_on_emulator(*hard, "fp16", 35);
      check_on_emulator(*hard, "16a8w", 35);
    }
  }
}

}  // namespace
}  // namespace hexcast::test
