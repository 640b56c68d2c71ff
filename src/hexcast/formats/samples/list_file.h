#pragma once

#include "hexcast/base/file.h"
#include "hexcast/formats/samples/batch.h"

// Which files hold the samples.

namespace hexcast::formats {

/// Lines of a text file, each with its line number.
using Lines = std::vector<std::pair<size_t, std::string>>;

/// The lines that are neither empty nor comments, trimmed.
Lines lines_of(const Path& path);

/// Splits a line into trimmed, unquoted cells. Single quotes count only around a whole cell, as names may have
/// apostrophes.
std::vector<std::string> split_cells(std::string_view line, std::string_view separators);

/// The files of one sample, or of one batch.
struct ListEntry {
  /// The line number in the list, or 0 if there is no list.
  size_t line;
  /// One file for each input, in the model's order; or one file for all inputs.
  std::vector<Path> files;
};

/// Reads an input list, a folder (in the order of `sample_files_in`) or one file. A list has one entry on each line:
/// `a.pt b.npy`, or `mask:=b.raw x:=a.pt` in any order. Its paths are relative to the working directory or to the list.
std::vector<ListEntry> read_entries(const Path& path, const std::vector<InputSpec>& inputs);

}  // namespace hexcast::formats
