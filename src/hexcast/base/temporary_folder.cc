#include "hexcast/base/temporary_folder.h"

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"

namespace hexcast {

TemporaryFolder::TemporaryFolder() {
  const Path parent = absolute(std::filesystem::temp_directory_path());
  path_ = os::create_unique_folder(parent / "hexcast-");
  if (path_.empty()) fail("cannot create a folder in {}: {}", parent.string(), os::last_error());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

}  // namespace hexcast
