#include "hexcast/llm/delta_rule.h"

namespace hexcast::llm {
namespace {

using namespace ir;

/// Returns [1, rows, columns], with `value` where the predicate holds for a row and a column, and else 0.
template <class Predicate>
Var pattern(Builder& builder, int64_t rows, int64_t columns, const Predicate& holds, float value = 1) {
  std::vector<float> elements;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) elements.push_back(holds(row, column) ? value : 0);
  }
  return builder.constant(Tensor::of({1, rows, columns}, elements));
}

Var dot_products(Var rows, Var other_rows) { return rows.builder().add(MatMul{true}, {rows, other_rows}); }

/// Inverts I + L, where L is the part of `lower` below its diagonal. Each round joins the inverses of two neighbouring
/// blocks, so that no value exceeds 1. A series of the powers of L would overflow on repeated keys.
Var inverse_of_triangle(Var lower) {
  const int64_t size = lower.size(1);
  const auto negated_corners = [&](int64_t block) {
    const auto is_in_corner = [&](int64_t row, int64_t column) {
      return row / block % 2 == 1 && column / block == row / block - 1;
    };
    return lower * pattern(lower.builder(), size, size, is_in_corner, -1);
  };
  Var inverse = negated_corners(1) + pattern(lower.builder(), size, size, std::equal_to{});
  for (int64_t block = 2; block < size; block *= 2)
    inverse = inverse + matmul(inverse, matmul(negated_corners(block), inverse));
  return inverse;
}

/// In fp16, a slow decay rounds to 1. What the memory loses by it does not round to 0.
Var updated(Var memory, Var log_decay, Var gained) { return memory + (memory * apply(kElu, log_decay) + gained); }

/// All tokens of a chunk at once.
class Chunk {
 public:
  Chunk(const DeltaInputs& inputs, const std::optional<Var>& memory)
      : inputs_(inputs),
        memory_(memory),
        length_(inputs.keys.size(1)),
        causal_(pattern(inputs.keys.builder(), length_, length_, std::greater_equal{})),
        log_decays_(sums_of_log_decays()),
        since_start_(apply(kExp, narrow(log_decays_, 2, 0, 1))),
        since_token_(apply(kExp, narrow(log_decays_, 2, 1, length_)) * causal_),
        corrections_(solve()) {}

  Var results() const {
    const Var of_chunk = matmul(dot_products(inputs_.queries, inputs_.keys) * since_token_, corrections_);
    return memory_ ? of_chunk + matmul(inputs_.queries, *memory_) * since_start_ : of_chunk;
  }

  /// `row_of` picks the last token's row from [heads, tokens, columns].
  template <class Pick>
  Var memory_after(const Pick& row_of) const {
    const Var gained = matmul(swap_axes(inputs_.keys, 1, 2) * row_of(since_token_), corrections_);
    return memory_ ? updated(*memory_, narrow(row_of(log_decays_), 2, 0, 1), gained) : gained;
  }

 private:
  /// Row t sums the tokens up to t: all in column 0, and those after token i in column 1 + i. Differences of a running
  /// sum would lose the slow decays that follow a strong one.
  Var sums_of_log_decays() const {
    return matmul(causal_, inputs_.log_decays * pattern(causal_.builder(), length_, length_ + 1, std::greater_equal{}));
  }

  /// Returns what each token writes. That depends on what the tokens before it wrote, which is a triangular system.
  Var solve() const {
    const Var errors = memory_ ? inputs_.values - matmul(inputs_.keys, *memory_) * since_start_ : inputs_.values;
    const Var overlaps = dot_products(inputs_.keys, inputs_.keys) * since_token_ * inputs_.strengths;
    return matmul(inverse_of_triangle(overlaps), errors * inputs_.strengths);
  }

  const DeltaInputs& inputs_;
  std::optional<Var> memory_;
  int64_t length_;
  Var causal_;
  Var log_decays_;
  Var since_start_;
  Var since_token_;
  Var corrections_;
};

/// The NPU takes long for each matmul of a batch, so a single token gets only one.
Var step_of_one_token(const DeltaInputs& inputs, Var& memory) {
  const Var read = matmul(concat({inputs.keys, inputs.queries}, 1), memory) * apply(kExp, inputs.log_decays);
  const Var correction = (inputs.values - narrow(read, 1, 0, 1)) * inputs.strengths;
  memory = updated(memory, inputs.log_decays, swap_axes(inputs.keys, 1, 2) * correction);
  return narrow(read, 1, 1, 1) + correction * reduce(Reduce::Kind::Sum, inputs.queries * inputs.keys, {2});
}

}  // namespace

Var delta_rule(const DeltaInputs& inputs, Var& memory, Var last_kept) {
  if (inputs.keys.size(1) == 1) return step_of_one_token(inputs, memory);
  const Chunk chunk(inputs, memory);
  memory = chunk.memory_after([&](Var rows) { return gather(rows, 1, last_kept); });
  return chunk.results();
}

Var delta_rule(const DeltaInputs& inputs) {
  constexpr int64_t kChunk = 64;
  std::optional<Var> memory;
  Vars results;
  for (int64_t first = 0; first < inputs.keys.size(1); first += kChunk) {
    const auto part = [&](Var all) { return narrow(all, 1, first, std::min(kChunk, all.size(1) - first)); };
    const DeltaInputs own = {part(inputs.queries), part(inputs.keys), part(inputs.values), part(inputs.strengths),
                             part(inputs.log_decays)};
    const Chunk chunk(own, memory);
    results.push_back(chunk.results());
    memory = chunk.memory_after([](Var rows) { return narrow(rows, 1, rows.size(1) - 1, 1); });
  }
  return concat(results, 1);
}

}  // namespace hexcast::llm
