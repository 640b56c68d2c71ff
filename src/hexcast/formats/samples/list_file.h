#pragma once

#include "hexcast/base/file.h"
#include "hexcast/formats/samples/batch.h"

// Which files hold the samples.

namespace hexcast::formats {

/// Each with its number.
using Lines = std::vector<std::pair<size_t, std::string>>;

/// The lines that are neither empty nor comments, trimmed.
Lines lines_of(const Path& path);

/// Trimmed, and without their quotes. Single quotes count only around a whole cell, as names may have apostrophes.
std::vector<std::string> split_cells(std::string_view line, std::string_view separators);

/// The files of one sample, or of one batch.
struct ListEntry {
  /// 0 if there is no list.
  size_t line;
  /// One for each input, in the model's order; or one for all.
  std::vector<Path> files;
};

/// From a text file with one entry a line: `a.pt b.npy`, or `mask:=b.raw x:=a.pt` in any order. A path is relative to
/// the working directory or to the list. Or from a folder, in the order of `sample_files_in`; or one file.
std::vector<ListEntry> read_entries(const Path& path, const std::vector<InputSpec>& inputs);

}  // namespace hexcast::formats
