#include "hexcast/quant/encodings.h"

#include <ranges>

#include "hexcast/passes/encoding_limits.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// If the node compares a tensor with a number inside its range, returns a scale of at least `least` that puts this
/// threshold halfway between two levels. Rounding then moves hardly any value across it.
std::optional<double> scale_for_threshold(const Graph& graph, const Node& node, const Range& range, double least) {
  const bool is_strictly_above = node.applies(kGreater) || node.applies(kLessEqual);
  if (!is_strictly_above && !node.applies(kLess) && !node.applies(kGreaterEqual)) return std::nullopt;
  const Value& constant = graph.values[node.inputs[1]];
  if (!constant.data || constant.data->size() != 1) return std::nullopt;
  const double threshold = constant.reals().to_vector<double>()[0];
  constexpr double kFewestSteps = 8;
  const double steps = std::abs(threshold) / least;
  if (!(range.min < threshold && threshold < range.max) || steps < kFewestSteps) return std::nullopt;
  // The threshold lies slightly off the middle, so that a value equal to it rounds to the level with the same answer.
  const bool rounds_to_zero = is_strictly_above == (threshold > 0);
  return std::abs(threshold) / (std::floor(steps - 1) + (rounds_to_zero ? 0.48 : 0.52));
}

}  // namespace

Encodings::Encodings(const Calibrated& model, const Choices& choices)
    : graph_(model.graph()),
      options_(model.options()),
      sharing_(model.sharing()),
      ranges_(model.ranges()),
      choices_(choices),
      uses_(graph_),
      own_encodings_(graph_.values.size()) {
  for (const Node& node : graph_.nodes) {
    if (!choice(node).range) continue;
    const ValueId source = sharing_.source[node.outputs[0]];
    fixed_ranges_[source] = *choice(node).range;
    if (sharing_.is_clamped(source)) fixed_ranges_[sharing_.sole_consumer[source]->outputs[0]] = *choice(node).range;
  }
  for (const auto& [position, range] : options_.input_ranges) fixed_ranges_[graph_.inputs.at(position)] = range;
  for (const Node& node : graph_.nodes) keep_floats(node, model.float_regions());
  undo_unsafe_cuts();
  // A source may take its consumer's encoding, so consumers come first.
  for (const Node& node : std::views::reverse(graph_.nodes)) choose_own_encoding(node.outputs[0]);
  for (const ValueId id : graph_.inputs) choose_own_encoding(id);
}

/// Moves a node of a float region to fp16 or the CPU, unless the user's recipe gives it a range or a sharing rule.
void Encodings::keep_floats(const Node& node, const FloatRegions& regions) {
  Choice& own = choices_[&node - graph_.nodes.data()];
  if (own.range || own.shares) return;
  if (regions.in_fp16.contains(&node)) own.scheme = find_scheme("fp16");
  if (regions.on_cpu.contains(&node) || (!own.scheme.activations && regions.beyond_fp16.contains(&node)))
    own.on_cpu = true;
}

/// An addend's cut holds only if the other addend saturates at its calibrated peak. In floats, or with a range from the
/// recipe, the other addend may go higher and lift lower values above zero.
void Encodings::undo_unsafe_cuts() {
  for (const auto& [id, cut] : ranges_.cut_addends) {
    const bool stays_in_floats = !own_grid(cut.other) && !grid_of(*sharing_.sole_consumer[id]);
    if (stays_in_floats || fixed_ranges_.contains(cut.other)) uncut_minimums_[id] = cut.uncut_min;
  }
}

std::optional<Grid> Encodings::grid_of(const Node& node) const {
  if (choice(node).on_cpu || sharing_.stays_float[node.outputs[0]]) return std::nullopt;
  const std::optional<Grid> grid = choice(node).scheme.activations;
  if (grid != kUnsigned8 || node.is_matmul_or_conv()) return grid;
  // At 8 bits, a comparison flips on a few inputs in a hundred, which a search's samples may never show.
  const bool compares =
      options_.settings.mixed && node.as<Binary>() != nullptr && node.as<Binary>()->function->gives_bool;
  return compares || handles_coordinates(node) ? kUnsigned16 : grid;
}

/// Whether the node reads or writes coordinates, such as those of pixels. 8 bits would leave them few fractional steps,
/// or even skip whole numbers.
bool Encodings::handles_coordinates(const Node& node) const {
  // Masks and signs fit in 8 bits.
  constexpr double kLargestAt8Bits = 2;
  const auto is_coordinate = [&](ValueId id) {
    return sharing_.keeps_whole_numbers[sharing_.source[id]] && range_of(id, kUnsigned16).magnitude() > kLargestAt8Bits;
  };
  return is_coordinate(node.outputs[0]) || std::ranges::any_of(node.inputs, is_coordinate);
}

Range Encodings::range_of(ValueId id, const Grid& grid) const {
  const ValueId source = sharing_.source[id];
  if (fixed_ranges_.contains(source)) return fixed_ranges_.at(source);
  Range range = ranges_.on(grid)[source];
  if (uncut_minimums_.contains(source)) range.min = std::min(range.min, uncut_minimums_.at(source));
  return range;
}

Encoding Encodings::as_activation(Range range, const Grid& grid, double least_scale) const {
  least_scale = std::max(least_scale, options_.settings.epsilon);
  if (!options_.settings.symmetric_activations) return fit_range(range, grid, least_scale);
  return fit_symmetric(range.magnitude(), grid, grid.max / 2, least_scale);
}

Encoding Encodings::as_second_operand(Range range, const Grid& grid) const {
  if (grid != kUnsigned16) return as_activation(range, grid);
  if (options_.has_16_bit_operands())
    return fit_symmetric(range.magnitude(), kUnsigned16, kLargestSecondOperand16, options_.settings.epsilon);
  return fit_symmetric(range.magnitude(), kUnsigned8, kUnsigned8.max / 2, options_.settings.epsilon);
}

Encoding Encodings::fit(ValueId source, const Grid& grid) const {
  const Range range = range_of(source, grid);
  if (fixed_ranges_.contains(source)) return as_activation(range, grid);
  if (const Node* producer = uses_.producer(source)) {
    if (const std::optional<Encoding> fixed =
            passes::fixed_encoding(*producer, grid, range_of(producer->inputs[0], grid)))
      return *fixed;
  }
  const auto is_softmax = [](const Node* node) { return node->op == Op(Softmax{}); };
  const bool is_scores = grid == kUnsigned16 && std::ranges::any_of(sharing_.consumers[source], is_softmax);
  Encoding finest = as_activation(range, grid, is_scores ? passes::kFinestSoftmaxInput : 0);
  // The scale leaves one level to spare, as the zero point is rounded.
  const double least = finest.scale() * (1 + 1.0 / grid.max);
  if (sharing_.keeps_whole_numbers[source]) return as_activation(range, grid, std::exp2(std::ceil(std::log2(least))));

  if (!options_.refine || grid != kUnsigned16) return finest;
  for (const Node* consumer : sharing_.consumers[source]) {
    if (const std::optional<double> scale = scale_for_threshold(graph_, *consumer, range, least))
      return as_activation(range, grid, *scale);
  }
  return finest;
}

Encoding Encodings::on(ValueId id, const Grid& grid) const {
  const ValueId source = sharing_.source[id];
  if (own_encodings_[source] && own_encodings_[source]->grid == grid) return *own_encodings_[source];
  // A clamp's input has no range of its own.
  const bool is_clamped = sharing_.is_clamped(source) && ranges_.on(grid)[source].magnitude() == 0;
  return is_clamped ? on(sharing_.sole_consumer[source]->outputs[0], grid) : fit(source, grid);
}

/// Graph inputs and casts arrive as floats, and take the finest grid that a reader needs.
std::optional<Grid> Encodings::own_grid(ValueId source) const {
  const Node* producer = uses_.producer(source);
  if (producer != nullptr && producer->as<Cast>() == nullptr) return grid_of(*producer);
  std::optional<Grid> finest;
  for (const Node* consumer : sharing_.consumers[source]) {
    const std::optional<Grid> grid = grid_of(*consumer);
    if (!grid && !sharing_.stays_float[consumer->outputs[0]]) return std::nullopt;
    if (grid && (!finest || grid->bits() > finest->bits())) finest = grid;
  }
  return sharing_.consumers[source].empty() ? options_.scheme.activations : finest;
}

/// Whether an image with other readers can take the encoding of a cat, as for a skip connection, which saves the NPU a
/// conversion. It must keep at least 14 bits and its whole range.
bool Encodings::loses_little(ValueId source, const Node& join) const {
  const Encoding& own = *own_encodings_[source];
  const Encoding& shared = *own_encodings_[join.outputs[0]];
  if (join.op != Op(Concat{1}) || graph_.type(source).rank() != 4 || uses_.producer(source) == nullptr) return false;
  if (own.grid != kUnsigned16 || sharing_.keeps_whole_numbers[source] || uses_.is_output(source)) return false;
  // With several cats, as in DenseNet, the others would still need their conversions.
  const auto is_cat = [](const Node* consumer) { return consumer->as<Concat>() != nullptr; };
  if (std::ranges::count_if(sharing_.consumers[source], is_cat) > 1) return false;
  const Range range = range_of(source, own.grid);
  const double width = range.max - range.min;
  return shared.highest() - shared.lowest() <= 4 * width && shared.lowest() <= own.lowest() + shared.scale() &&
         shared.highest() >= own.highest() - shared.scale();
}

void Encodings::choose_own_encoding(ValueId source) {
  if (graph_.type(source).dtype != DType::F32 || sharing_.source[source] != source) return;
  const std::optional<Grid> grid = own_grid(source);
  if (!grid) return;
  own_encodings_[source] = on(source, *grid);
  if (fixed_ranges_.contains(source)) return;
  const bool is_join = uses_.producer(source) != nullptr && flow_of(uses_.producer(source)->op) == Flow::Joins;
  // The queries lose at most one of their 16 bits, and the keys and values need no conversion.
  const bool is_fused_qkv = grid == kUnsigned16 && uses_.producer(source) != nullptr &&
                            is_linear_layer(graph_, *uses_.producer(source)) && sharing_.consumers[source].size() == 3;
  for (const Node* consumer : sharing_.consumers[source]) {
    const std::optional<Encoding>& next = own_encodings_[consumer->outputs[0]];
    if (!next || next->grid != grid) continue;
    const bool is_sole = sharing_.sole_consumer[source] == consumer;
    const bool joins = flow_of(consumer->op) == Flow::Joins &&
                       choice(*consumer).shares.value_or(is_sole || loses_little(source, *consumer));
    if (joins || (sharing_.is_clamped(source) && !is_join)) {
      own_encodings_[source] = next;
    } else if ((is_sole || is_fused_qkv) && consumer->is_matmul_or_conv() &&
               sharing_.source[consumer->inputs[1]] == source && options_.has_16_bit_operands()) {
      own_encodings_[source] = as_second_operand(range_of(source, *grid), *grid);
    }
  }
}

}  // namespace hexcast::quant
