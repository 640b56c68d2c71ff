#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

Shape shape_for(Call& call) {
  call.ignore({"self", "stride", "dim_order"});
  return call.has("size") ? call.integers("size") : call.self().shape();
}

template <int kValue>
Results filled_with(Call& call) {
  return broadcast_to(full(call.builder(), call.result_type(), {}, kValue), shape_for(call));
}

Results filled(Call& call) {
  const Var value = call.tensor(call.has("value") ? "value" : "fill_value");
  return broadcast_to(reshape(cast(value, call.result_type()), {}), shape_for(call));
}

Var series(Builder& builder, double start, double step, int64_t count) {
  std::vector<double> values(element_count({count}));
  for (int64_t i = 0; i < count; ++i) values[i] = start + step * static_cast<double>(i);
  return builder.constant(Tensor::of({count}, values));
}

Results arange(Call& call) {
  const double start = call.real("start", 0);
  const double step = call.real("step", 1);
  const double count = std::ceil((call.real("end") - start) / step);
  if (!(count < 0x1p40)) fail("its range is infinite or too long");
  return series(call.builder(), start, step, std::max<int64_t>(std::llround(count), 0));
}

Results linspace(Call& call) {
  const int64_t count = call.integer("steps");
  const double start = call.real("start");
  return series(call.builder(), start,
                (call.real("end") - start) / static_cast<double>(std::max<int64_t>(count - 1, 1)), count);
}

Results eye(Call& call) {
  const int64_t rows = call.integer("n");
  const Var row = unsqueeze(indices_of(call.builder(), sequence(0, rows)), 1);
  return apply(kEqual, row, indices_of(call.builder(), sequence(0, call.integer("m", rows))));
}

Results one_hot(Call& call) {
  const int64_t classes = call.integer("num_classes", -1);
  if (classes < 0) fail("gives a shape that depends on the values; pass num_classes");
  return combine(kEqual, unsqueeze(call.self(), -1), indices_of(call.builder(), sequence(0, classes)));
}

Results cosine_window(Call& call) {
  const bool is_hann = call.name() == "hann_window";
  const int64_t length = call.integer("window_length");
  const auto period = static_cast<double>(call.flag("periodic", true) ? length : length - 1);
  if (length == 1) return full(call.builder(), DType::F32, {1}, 1);
  const Var wave = apply(kCos, to_float(series(call.builder(), 0, 2 * std::numbers::pi / period, length)));
  return call.real("alpha", is_hann ? 0.5 : 0.54) - wave * call.real("beta", is_hann ? 0.5 : 0.46);
}

}  // namespace

Operators creation_operators() {
  return {
      {"zeros zeros_like new_zeros zero", filled_with<0>},
      {"empty empty_like empty_strided new_empty new_empty_strided dim_order_ops._empty_dim_order", filled_with<0>},
      {"ones ones_like new_ones", filled_with<1>},
      {"full full_like new_full fill", filled},
      {"scalar_tensor", [](Call& call) { return call.self(); }},
      {"arange", arange},
      {"linspace", linspace},
      {"logspace",
       [](Call& call) { return exp(to_float(linspace(call).outputs[0]) * std::log(call.real("base", 10))); }},
      {"eye", eye},
      {"one_hot", one_hot},
      {"hann_window hamming_window", cosine_window},
  };
}

}  // namespace hexcast::aten
