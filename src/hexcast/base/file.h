#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "hexcast/base/bytes.h"

namespace hexcast {

using Path = std::filesystem::path;

/// Maps a file read-only. The mapping lives as long as any slice of the result. Fails on a Git LFS pointer.
Bytes map_file(const Path& path);

/// Reads UTF-8 text. Drops a byte-order mark, and replaces each "\r\n" by "\n".
std::string read_text(const Path& path);

std::string_view without_byte_order_mark(std::string_view text);

/// A file that is written atomically: the data goes to a temporary file in the same folder, which `commit` renames.
class OutputFile {
 public:
  /// Creates the folders above `path`.
  explicit OutputFile(Path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write_at(uint64_t offset, std::string_view data);
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  Path path_;
  Path temporary_;
  int descriptor_ = -1;
};

void write_file(const Path& path, std::string_view data);

/// Returns an empty string if the variable is not set.
std::string from_environment(const char* name);

/// Where hexcast's programs are: beside the running one, or in the `bin` beside the shared library's folder.
Path program_folder();

}  // namespace hexcast
