// Precompiled once for all sources: parsing these is a third of the build's time.
// clang-tidy does without them, and so finds a file that lacks an include of its own.
#ifndef __clang_analyzer__
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>
#ifdef HEXCAST_UNIT_TEST
#include <gmock/gmock.h>
#endif
#endif
