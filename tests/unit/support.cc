#include "support.h"

#include <cstdlib>

namespace hexcast::test {

std::vector<std::string> op_names(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Node& node : graph.nodes) names.emplace_back(name_of(node.op));
  return names;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "hexcast-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail("cannot create {}", pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace hexcast::test
