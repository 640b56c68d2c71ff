#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "hexcast/base/error.h"
#include "hexcast/base/temporary_folder.h"
#include "hexcast/ir/compose.h"
#include "random.h"

namespace hexcast::test {

std::vector<std::string> op_names(const ir::Graph& graph);

inline auto fails_with(const std::string& words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); }

}  // namespace hexcast::test
