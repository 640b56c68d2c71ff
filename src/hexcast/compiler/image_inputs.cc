#include "hexcast/compiler/image_inputs.h"

#include <algorithm>
#include <map>

#include "hexcast/ir/rewrite.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

constexpr float kWhite = 255;

/// Normalizes uint8 pixels. In a quantized graph each step has 16 bits, so it needs no fp16 and adds next to no error.
Var normalize(Var pixels, const ImageInput& image, bool is_quantized) {
  Builder& builder = pixels.builder();
  const auto encoding_for = [&](Range range) {
    return is_quantized ? std::optional(fit_range(range, kUnsigned16)) : std::nullopt;
  };
  const auto per_channel = [&](const std::vector<float>& values) {
    return builder.constant(Tensor::of({1, std::ssize(values), 1, 1}, values), encoding_for(ir::range_of(values)),
                            "normalization");
  };
  std::vector<float> factors;
  std::vector<float> shifts;
  std::vector<float> extremes;
  for (size_t i = 0; i < image.mean.size(); ++i) {
    factors.push_back(1 / (kWhite * image.deviation[i]));
    shifts.push_back(-image.mean[i] / image.deviation[i]);
    extremes.insert(extremes.end(), {shifts[i], shifts[i] + kWhite * factors[i]});
  }
  const Var reals = cast(pixels, DType::F32);
  builder.set_encoding(reals, encoding_for({0, kWhite}));
  const Var scaled = reals * per_channel(factors);
  builder.set_encoding(scaled, encoding_for({0, kWhite * std::ranges::max(factors)}));
  const Var shifted = scaled + per_channel(shifts);
  builder.set_encoding(shifted, encoding_for(ir::range_of(extremes)));
  return shifted;
}

}  // namespace

Graph with_image_inputs(const Graph& graph, const std::vector<ImageInput>& images) {
  if (images.empty()) return graph;
  Builder builder;
  builder.set_origin(std::make_shared<Origin>(Origin{"image input", "", "", ""}));
  std::map<ValueId, Var> vars;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Value& input = graph.values[graph.inputs[position]];
    const auto image = std::ranges::find(images, position, &ImageInput::position);
    const bool has_pixels = image != images.end() && !image->mean.empty();
    const Ints order =
        image != images.end() && image->channels_last ? channels_last_order(4) : sequence(0, input.type.rank());
    Var var = builder.input(input.name, {has_pixels ? DType::U8 : input.type.dtype, permuted(input.type.shape, order),
                                         input.type.encoding});
    var = transpose(var, inverse(order));
    if (has_pixels) var = normalize(var, *image, graph.is_quantized());
    vars.emplace(graph.inputs[position], has_pixels ? cast(var, input.type.dtype) : var);
  }
  const auto vars_of = [&](const std::vector<ValueId>& ids) {
    Vars found;
    for (const ValueId id : ids)
      found.push_back(vars.contains(id) ? vars.at(id)
                                        : vars.emplace(id, builder.add_value(graph.values[id])).first->second);
    return found;
  };
  for (const Node& node : graph.nodes) {
    builder.inherit_from(node);
    const Vars results = builder.add_node(node.op, vars_of(node.inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      builder.set_name(results[i], graph.values[node.outputs[i]].name);
      builder.set_encoding(results[i], graph.type(node.outputs[i]).encoding);
      vars.emplace(node.outputs[i], results[i]);
    }
  }
  return std::move(builder).finish(vars_of(graph.outputs), graph.initial_state);
}

}  // namespace hexcast::compiler
