#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "hexcast/base/file.h"

namespace hexcast::formats {

bool is_zip(const Bytes& file);

/// A zip as PyTorch writes one: all entries under one folder, whose name means nothing and is left out here.
class ZipReader {
 public:
  explicit ZipReader(Bytes file);
  ~ZipReader();
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;

  bool contains(const std::string& name) const { return entries_.contains(name); }
  /// Returns the entries' names, in the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  /// An uncompressed entry shares the file's memory.
  Bytes read(const std::string& name) const;

 private:
  struct Archive;

  Bytes file_;
  std::unique_ptr<Archive> archive_;
  std::map<std::string, unsigned> entries_;
  std::vector<std::string> names_;
};

using ZipEntries = std::vector<std::pair<std::string, Bytes>>;

/// Stores the entries under `folder`, if one is given, uncompressed and aligned, so that a reader can map them.
void write_zip(const Path& path, const std::string& folder, const ZipEntries& entries);
Bytes zip_in_memory(const std::string& folder, const ZipEntries& entries);

}  // namespace hexcast::formats
