// Gives 16-bit attention the shapes that the NPU is fastest with. Each matmul of two activations costs about a
// microsecond for each matrix, which is most of the time of a short sequence with narrow heads. So two such heads share
// their matmuls: their queries stand one above the other, each with zeros in the other's channels. A long sequence goes
// head by head, so that its scores stay in the VTCM.

#include <ranges>

#include "hexcast/ir/reference.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// A node between attention's two matmuls. Its first input carries the scores.
struct Link {
  Var result;
  /// A binary op's other operand, which broadcasts to [batch, heads, queries, keys].
  std::optional<Var> other = std::nullopt;
};

struct Attention {
  Var scores;
  std::vector<Link> links;
};

/// Adds a constant bias and a constant mask as one.
std::vector<Link> with_constants_merged(const std::vector<Link>& links) {
  const auto constant_of = [](const Link& link) {
    return link.result.is_made_by(kAdd) ? try_evaluate(*link.other) : std::nullopt;
  };
  std::vector<Link> merged;
  for (const Link& link : links) {
    const std::optional<Tensor> earlier = merged.empty() ? std::nullopt : constant_of(merged.back());
    const std::optional<Tensor> own = earlier ? constant_of(link) : std::nullopt;
    if (!own) {
      merged.push_back(link);
      continue;
    }
    Builder& builder = link.result.builder();
    const Tensor sum = *try_evaluate(builder.constant(*earlier) + builder.constant(*own));
    const Encoding encoding = fit_range(range_of(sum.values<float>()), kUnsigned16);
    merged.back() = {link.result, builder.constant(sum, encoding, "bias_and_mask")};
  }
  return merged;
}

/// Follows the probabilities back to the matmul of queries and keys. A constant may be added in another shape.
std::optional<Attention> find_attention(Var probabilities) {
  const Shape& shape = probabilities.shape();
  std::vector<Link> links;
  Var x = before_reshapes(probabilities);
  for (; x.made_by<MatMul>() == nullptr; x = before_reshapes(x.operand(0))) {
    if (x.producer() == nullptr || x.producer()->placement != Unit::Any || !x.encoding()) return std::nullopt;
    if (x.made_by<Requantize>() != nullptr || (x.made_by<Softmax>() != nullptr && x.size(-1) == shape.back())) {
      links.push_back({x});
      continue;
    }
    if (x.made_by<Binary>() == nullptr || x.operand(0).shape() != x.shape()) return std::nullopt;
    const Var other = x.operand(1);
    if (x.shape() != shape && !other.is_constant()) return std::nullopt;
    links.push_back({x, x.shape() == shape ? with_rank(other, 4) : reshape(broadcast_to(other, x.shape()), shape)});
  }
  const auto is_softmax = [](const Link& link) { return link.result.made_by<Softmax>() != nullptr; };
  if (x.shape() != shape || x.operands().size() != 2 || std::ranges::none_of(links, is_softmax)) return std::nullopt;
  std::ranges::reverse(links);
  return Attention{x, with_constants_merged(links)};
}

/// The transpose behind a fused QKV layer has a further axis in front. Without it, that transpose merges with the next.
Var without_unit_axis(Var x) {
  const Var source = before_reshapes(x);
  if (source.made_by<Transpose>() == nullptr || !is_rearrangement(source) || source.shape() != joined({1}, x.shape()))
    return x;
  const Ints& given = source.made_by<Transpose>()->order;
  Ints order;
  for (const int64_t axis : std::span(given).subspan(1)) order.push_back(axis > given[0] ? axis - 1 : axis);
  return transpose(squeeze(source.operand(0), given[0]), order);
}

/// Returns [batch, tokens, channels] for [batch, heads, tokens, head size]. That usually undoes the model's transposes.
Var with_heads_joined(Var x, bool is_transposed = false) {
  if (x.made_by<Requantize>() != nullptr && x.operand(0).encoding())
    return repeat_with(x, {with_heads_joined(x.operand(0), is_transposed)});
  return merge_axes(transpose(without_unit_axis(x), is_transposed ? Ints{0, 3, 1, 2} : Ints{0, 2, 1, 3}), 2, 4);
}

/// Makes a head the one at `position` among `count`, whose others are zeros. A cat is cheaper than a pad.
Var among_zeros(Var head, int64_t position, int64_t count) {
  Vars parts(count, head.builder().constant(Tensor::full(DType::F32, head.shape(), 0), head.encoding(), "zeros"));
  parts[position] = head;
  return concat_encoded(parts, 2);
}

/// How the heads go to the NPU.
struct Plan {
  int64_t heads_at_once = 1;
  /// Each head's queries are padded to a multiple of this.
  int64_t row_multiple = 1;
  /// Whether each matrix of queries is an image whose lines are that long.
  bool has_lines = false;
};

class HeadGrouper {
 public:
  HeadGrouper(const Node& mix, const Type& result, Attention attention, Var values, Plan plan)
      : mix_(mix),
        result_(result),
        attention_(std::move(attention)),
        query_count_(result.shape[2]),
        head_size_(result.shape[3]),
        plan_(plan),
        rows_(round_up(query_count_, plan.row_multiple)),
        queries_(padded(with_heads_joined(attention_.scores.operand(0)))),
        keys_(swap_axes(
            with_heads_joined(attention_.scores.operand(1), !attention_.scores.made_by<MatMul>()->transpose_b), 1, 2)),
        values_(with_heads_joined(values)) {}

  Var run() const {
    const int64_t head_count = result_.shape[1];
    Vars heads;
    for (int64_t first = 0; first < head_count; first += plan_.heads_at_once) {
      const int64_t count = std::min(plan_.heads_at_once, head_count - first);
      const Var mixed = attend(first, count);
      for (int64_t i = 0; i < count; ++i)
        heads.push_back(narrow(narrow(mixed, 2, i * head_size_, head_size_), 1, i * rows_, query_count_));
    }
    return swap_axes(reshape(concat_encoded(heads, 2), {result_.shape[0], query_count_, head_count, -1}), 1, 2);
  }

 private:
  /// With a large batch, the NPU is faster if each matrix of queries is an image.
  Var as_rows(Var x) const { return plan_.has_lines ? reshape(x, {x.size(0), -1, plan_.row_multiple, x.size(-1)}) : x; }
  Var as_matrix(Var x) const { return plan_.has_lines ? unsqueeze(x, 1) : x; }

  /// Any rows will do as padding, and a cat is cheaper than a pad.
  Var padded(Var x) const {
    return rows_ == query_count_ ? x : concat_encoded({x, narrow(x, 1, 0, rows_ - query_count_)}, 1);
  }

  /// Returns an operand's rows for some heads, one head below the other.
  Var stacked(Var x, int64_t first, int64_t count) const {
    if (x.size(1) == 1 && x.size(2) == 1) return plan_.has_lines ? x : squeeze(x, 1);
    Vars heads;
    for (int64_t head = first; head < first + count; ++head) {
      const Var own = squeeze(narrow(x, 1, x.size(1) > 1 ? head : 0, 1), 1);
      const Var rows = broadcast_to(own, {own.size(0), query_count_, own.size(2)});
      heads.push_back(padded(rows));
    }
    return as_rows(concat_encoded(heads, 1));
  }

  /// Returns [batch, count * rows, count * head size], whose diagonal blocks are the heads' results.
  Var attend(int64_t first, int64_t count) const {
    Builder& builder = queries_.builder();
    builder.inherit_from(*attention_.scores.producer());
    Vars queries;
    for (int64_t i = 0; i < count; ++i)
      queries.push_back(among_zeros(narrow(queries_, 2, (first + i) * head_size_, head_size_), i, count));
    const Var keys = narrow(keys_, 1, first * head_size_, count * head_size_);
    Var x = builder.add(MatMul{}, {as_rows(concat_encoded(queries, 1)), as_matrix(keys)});
    builder.set_encoding(x, attention_.scores.encoding());
    for (const Link& link : attention_.links)
      x = repeat_with(link.result, link.other ? Vars{x, stacked(*link.other, first, count)} : Vars{x});

    builder.inherit_from(mix_);
    const Var mixed = builder.add(MatMul{}, {x, as_matrix(narrow(values_, 2, first * head_size_, count * head_size_))});
    builder.set_encoding(mixed, result_.encoding);
    return reshape(mixed, {mixed.size(0), -1, mixed.size(-1)});
  }

  const Node& mix_;
  const Type& result_;
  Attention attention_;
  int64_t query_count_;
  int64_t head_size_;
  Plan plan_;
  /// The rows that each head takes, of which those beyond its queries are padding.
  int64_t rows_;
  Var queries_;
  /// These are transposed: [batch, channels, keys].
  Var keys_;
  Var values_;
};

/// Returns nothing if the attention is as fast as it stands. docs/performance.md has the trials.
std::optional<Plan> plan_for(const Type& result, int64_t key_count) {
  constexpr int64_t kMostHeads = 64;
  if (!result.encoding || result.encoding->grid != kUnsigned16 || result.rank() != 4) return std::nullopt;
  const int64_t queries = result.shape[2];
  if (result.shape[1] == 1 || result.shape[1] > kMostHeads) return std::nullopt;
  if (std::min(queries, key_count) >= kLongSequence) return Plan{};

  // Qualcomm's compiler has a fast form of its own for a multiple of 8 queries.
  const bool is_short = queries > 32 && queries < 128 && queries % 8 != 0;
  if (!is_short || result.shape[3] != 32) return std::nullopt;
  constexpr int64_t kLargeBatch = 16;
  return result.shape[0] >= kLargeBatch ? Plan{2, kQueriesInLine, true} : Plan{2};
}

}  // namespace

Graph regroup_heads(const Graph& graph) {
  return rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const Type& result = graph.type(node.outputs[0]);
    if (node.op != Op(MatMul{}) || inputs.size() != 2 || node.placement != Unit::Any) return {};
    const std::optional<Plan> plan = plan_for(result, inputs[0].size(-1));
    if (!plan) return {};
    const std::optional<Attention> attention = find_attention(inputs[0]);
    if (!attention || attention->scores.producer()->placement != Unit::Any) return {};
    const auto has_all_heads = [&](Var x) {
      return x.encoding() && !x.is_constant() && x.rank() == 4 && x.size(0) == result.shape[0] &&
             x.size(1) == result.shape[1];
    };
    const Vars operands = {attention->scores.operand(0), attention->scores.operand(1), inputs[0], inputs[1]};
    if (!std::ranges::all_of(operands, has_all_heads) || operands[0].size(3) != result.shape[3]) return {};
    return HeadGrouper(node, result, *attention, inputs[1], *plan).run();
  });
}

}  // namespace hexcast::passes
