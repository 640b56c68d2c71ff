// Attention masks and positions: an op on integers or booleans, and then the op that brings its result to the floats.

#include "case.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

/// A decoder joins a constant on for its new tokens.
Var with_constant_joined(Draft& draft, Var mask) {
  const int64_t axis = resolve_axis(draft.number("axis"), mask.rank());
  const int64_t count = draft.number("count");
  const double number = std::stod(draft.text("number"));
  if (draft.is("op", "pad")) {
    const Ints widths = with_item(Ints(mask.rank(), 0), axis, count);
    return pad(mask, {.before = widths, .after = widths, .value = number});
  }
  const Var part = full(draft.builder, mask.dtype(), with_item(mask.shape(), axis, count), number);
  if (draft.is("op", "prepend")) return concat({part, mask}, axis);
  return concat(draft.is("op", "append") ? Vars{mask, part} : Vars{part, mask, part}, axis);
}

Var changed_mask(Draft& draft, Var mask) {
  const std::string op = draft.text("op");
  const int64_t last = mask.rank() - 1;
  if (op == "slice") return narrow(mask, last, 1, mask.size(last) - 2);
  if (op == "flip") return flip(mask, last);
  if (op == "tile") return tile(mask, with_item(Ints(mask.rank(), 1), 0, 3));
  if (op == "transpose") return swap_axes(mask, 0, last);
  if (op == "any") return reduce(Reduce::Kind::Max, mask, {0});
  if (mask.dtype() == DType::Bool) {
    if (op != "invert") fail("is no op on booleans");
    return apply(kNot, mask);
  }
  if (op == "invert") return 1 - mask;
  if (op == "sum") return reduce(Reduce::Kind::Sum, mask, {0});
  return mask * draft.builder.constant(draft.random.tensor({mask.size(last)}, 0, 3, DType::I32).to(mask.dtype()));
}

template <Var (*kChange)(Draft&, Var)>
Vars masks(Draft& draft) {
  const std::map<std::string, DType> dtypes = {
      {"int32", DType::I32}, {"int64", DType::I64}, {"bool", DType::Bool}, {"float32", DType::F32}};
  const DType dtype = dtypes.at(draft.text("dtype"));
  Var mask = kChange(draft, draft.input(draft.random.tensor(draft.shape(), 0, 1, DType::I32).to(dtype)));
  mask = with_rank(mask, std::max(mask.rank(), draft.number("rank")));
  const auto number = [&](double value) { return full(draft.builder, DType::F32, {}, value); };
  const auto scores = [&] { return draft.input(draft.random.tensor(mask.shape())); };
  if (draft.is("then", "multiply")) return {scores() * cast(mask, DType::F32)};
  if (draft.is("then", "embedding")) {
    if (dtype == DType::Bool || dtype == DType::F32 || mask.rank() > 3) fail("has no indices");
    return {gather(draft.builder.constant(draft.random.tensor({8, 5})), 0, mask)};
  }
  const Var is_seen = dtype == DType::Bool ? mask : apply(kGreater, mask, 0);
  if (draft.is("then", "masked_fill")) return {where(is_seen, scores(), number(-20))};
  return {draft.is("then", "bias") ? where(is_seen, number(0), number(-137.75)) : where(is_seen, number(1), number(0))};
}

}  // namespace

std::vector<Family> mask_families() {
  const std::vector<Knob> others = {{"then", "select bias masked_fill multiply embedding"},
                                    {"dtype", "int32 int64 bool float32"},
                                    {"shape", "1x8 1x31 1x447 4x32 2x3x33 1x4095"},
                                    {"rank", "1 4"}};
  const auto with_others = [&](std::vector<Knob> knobs) {
    knobs.insert(knobs.end(), others.begin(), others.end());
    return knobs;
  };
  return {
      {"mask", with_others({{"op", "invert slice flip tile transpose any sum scale"}}), masks<changed_mask>, 24},
      {"longer_mask",
       with_others(
           {{"op", "append prepend surround pad"}, {"axis", "-1 0 1"}, {"count", "1 2 32"}, {"number", "1 0 3"}}),
       masks<with_constant_joined>, 36},
  };
}

}  // namespace hexcast::conformance
