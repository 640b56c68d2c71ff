#include "hexcast/base/temporary_folder.h"

#include <cerrno>
#include <cstdlib>

#include "hexcast/base/error.h"

namespace hexcast {

TemporaryFolder::TemporaryFolder() {
  std::string name = absolute(std::filesystem::temp_directory_path() / "hexcast-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) fail("cannot create {}: {}", name, std::generic_category().message(errno));
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

}  // namespace hexcast
