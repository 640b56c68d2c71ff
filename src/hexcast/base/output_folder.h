#pragma once

#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "hexcast/base/file.h"
#include "hexcast/base/manifest.h"

namespace hexcast {

/// The folder that a command writes. Its files are staged, and appear together at `commit`.
///
///     OutputFolder folder(options.output_folder, {.names = {"m.pte", "m.svg"}}, {options.model});
///     write_pte(folder.stage("m.pte", {options.model}), program);
///     write_file(folder.stage("m.svg", {folder.path("m.pte")}), drawing);
///     folder.commit();
///
/// Construct it before the inputs are read and the slow work begins. Without a commit, the folder stays as it was. A
/// name is relative to the folder, and may have sub-folders. One thread at a time may use an OutputFolder.
class OutputFolder {
 public:
  /// The files that a command is responsible for.
  struct Results {
    /// Every file that the command may write. A listed file that this run does not write is stale, and the commit
    /// removes it. So leave out a name that is an input on purpose, as a recipe may be.
    std::vector<std::string> names = {};
    /// Matches further names that cannot be listed beforehand, such as numbered ones.
    std::function<bool(const std::string& name)> is_also = nullptr;
    /// The files that other commands make from these results, such as the .pte and the report of a quantized model. The
    /// commit needs this list only to warn of such files where the manifest does not know them.
    std::vector<std::string> derived = {};
    /// Describes the files that a release without manifests left in the folder. The commit calls it if there is none.
    std::function<Manifest()> adopt = nullptr;
  };

  /// Fails if the folder cannot be written, or as `protect` does.
  OutputFolder(Path folder, Results results, const std::vector<Path>& inputs);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// Adds inputs, such as InputList::files(). Fails if a result would overwrite an input, by whatever path or link. An
  /// input that is a folder stands for the files directly in it, and cannot be the output folder. So a command that
  /// writes into the bundle that it reads names the bundle's files. Empty and missing paths are skipped.
  void protect(const std::vector<Path>& inputs);

  /// Where the file is after the commit. This is the path for results, reports and messages.
  Path path(const std::string& name) const { return folder_ / name; }

  /// Where to write the file, and to read it back until the commit. The path ends in `name`, and all files are staged
  /// in one folder. A file may be staged and written again; the last `made_from` counts.
  ///
  /// `made_from` lists the files that this one is computed from or describes, by their staged or final paths. It may
  /// have any path: only those in the folder count. When a later run changes or removes one of them, it removes this
  /// file.
  Path stage(const std::string& name, const std::vector<Path>& made_from = {});

  /// The folder of the staged files, for code that writes several by itself. Each of them still needs `stage`.
  const Path& staging() const { return staged_folder_; }

  /// Maps a staged file's path to its final path. Any other path is returned unchanged.
  Path final_path(const Path& file) const;

  /// Deletes a staged file, so that the commit leaves it out.
  void discard(const std::string& name);

  /// Moves the staged files into the folder, in the order in which they were first staged, and removes the stale ones.
  /// It skips a file that was staged but not written. Concurrent commits run one at a time, and a commit fails if
  /// another run has replaced the sources of its files.
  ///
  /// An input is never removed. Nor is a file that hexcast did not write or that was edited since: it stays with a
  /// warning. An edited file whose name is needed is renamed.
  void commit();

 private:
  /// A device and an inode.
  using FileId = std::pair<uint64_t, uint64_t>;

  void open_staging();
  void clean_up();
  bool is_result(const std::string& name) const;
  /// The results that the folder has now.
  std::set<std::string> present_results() const;
  /// Returns the input that is the same file as `name`, or null.
  const Path* input_at(const std::string& name) const;
  void check_replaceable(const std::string& name) const;
  void check_sources(const Manifest& fresh, const Manifest& current) const;
  /// Returns the files in the manifest that `fresh` makes stale.
  std::set<std::string> stale_files(const Manifest& fresh, const Manifest& current) const;
  void warn_of_unknown_files(const Manifest& manifest, bool has_replaced_unknown) const;

  Path folder_;
  Results results_;
  std::map<FileId, Path> inputs_;
  /// The folders that did not exist before, innermost first.
  std::vector<Path> created_;
  /// Holds the staged files, and the replaced ones during the commit. It is locked while this run lives.
  Path work_folder_;
  int work_lock_ = -1;
  Path staged_folder_;
  Manifest at_start_;
  Manifest staged_;
  std::vector<std::string> staging_order_;
};

}  // namespace hexcast
