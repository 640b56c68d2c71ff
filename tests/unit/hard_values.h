#pragma once

#include "random.h"

// Values that find what small random normal ones do not. All are exact in fp16.

namespace hexcast::test {

/// The plainest comes first.
const std::vector<std::string>& kinds_of_hard_values();

Tensor hard_values(Random& random, std::string_view kind, const Shape& shape);

/// Every fp16 number from `low` to `high`, ascending, with the infinities if they are in that range.
std::vector<float> all_halves(double low, double high);

}  // namespace hexcast::test
