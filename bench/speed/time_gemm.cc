// Times a square float matrix product, in turn with a loop of nothing but multiply-adds. Prints JSON.

#include <chrono>
#include <cmath>
#include <iostream>
#include <random>

#include "hexcast/base/json.h"
#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "time_gemm.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

// Enough independent sums to hide the latency of every multiply-add unit, and few enough for 16 registers.
constexpr int kChains = 12;

/// Does about so many float operations in registers. `factor` is unknown to the compiler, which thus keeps them all.
float multiply_add(int64_t operations, float factor) {
  const Vector x = splat(factor);
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = splat(i);
  for (int64_t round = operations / (2 * kChains * kLanes); round > 0; --round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = hn::MulAdd(sum, x, x);
  }
  Vector total = splat(0);
#pragma GCC unroll 12
  for (const Vector& sum : sums) total = hn::Add(total, sum);
  return hn::ReduceSum(kFloats, total);
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {
namespace {

constexpr int kCalls = 9;

template <class Work>
double gigaflops_of(int64_t operations, Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return operations / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

void fill_all_threads(int64_t operations) {
  parallel_for(thread_count(), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    volatile float factor = 0.5F;
    factor = HEXCAST_DISPATCH(multiply_add)(operations / thread_count(), factor);
  });
}

/// Of the two diagonals of c, which cross every row and column, against sums in doubles.
double sqnr_db(const std::vector<float>& a, const std::vector<float>& b, const std::vector<float>& c, int64_t size) {
  double signal = 0;
  double noise = 0;
  for (int64_t row = 0; row < size; ++row) {
    for (const int64_t column : {row, size - 1 - row}) {
      double sum = 0;
      for (int64_t k = 0; k < size; ++k) sum += static_cast<double>(a[row * size + k]) * b[k * size + column];
      signal += sum * sum;
      noise += std::pow(sum - c[row * size + column], 2);
    }
  }
  return 10 * std::log10(signal / noise);
}

Json measure(int64_t size) {
  std::mt19937 engine;
  std::normal_distribution<float> normal;
  std::vector<float> a(size * size);
  std::vector<float> b(size * size);
  std::vector<float> c(size * size);
  for (float& value : a) value = normal(engine);
  for (float& value : b) value = normal(engine);
  PackedMatrix packed(size, size);
  packed.pack(b.data(), size, 1);

  const int64_t operations = 2 * size * size * size;
  Json result = {{"instruction_set", name_of(active_instruction_set())}};
  for (int call = 0; call < kCalls; ++call) {
    result["peak"].push_back(gigaflops_of(operations, [&] { fill_all_threads(operations); }));
    result["gemm"].push_back(gigaflops_of(operations, [&] { gemm({a.data(), size}, packed, {}, c.data(), size); }));
  }
  result["sqnr_db"] = sqnr_db(a, b, c, size);
  return result;
}

}  // namespace
}  // namespace hexcast::kernels

int main(int argc, char** argv) {
  try {
    if (argc != 2) hexcast::fail("usage: hexcast-time-gemm SIZE");
    std::cout << hexcast::kernels::measure(std::stoi(argv[1])) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
#endif
