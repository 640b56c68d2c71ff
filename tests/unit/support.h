#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "hexcast/base/error.h"
#include "hexcast/base/file.h"
#include "hexcast/ir/compose.h"
#include "random.h"

namespace hexcast::test {

std::vector<std::string> op_names(const ir::Graph& graph);

/// A folder that goes with the test.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const Path& path() const { return path_; }

 private:
  Path path_;
};

inline auto fails_with(const std::string& words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); }

}  // namespace hexcast::test
