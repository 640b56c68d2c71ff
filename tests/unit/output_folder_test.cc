#include "hexcast/base/output_folder.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/temporary_folder.h"

namespace hexcast::test {
namespace {

class OutputFolders : public testing::Test {
 protected:
  using Contents = std::map<std::string, std::string>;

  bool is_cancelled_ = false;

  /// All but the manifest. A sub-folder has no text.
  Contents contents() const {
    Contents files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(out_))
      files[entry.path().lexically_relative(out_)] = entry.is_directory() ? "" : read_text(entry);
    files.erase(std::string(kManifestName));
    return files;
  }

  /// One command that writes one file.
  void make(const std::string& name, const std::string& text, const std::vector<Path>& from = {}) const {
    OutputFolder folder(out_, {{name}}, from);
    write_file(folder.stage(name, from), text);
    folder.commit();
  }

  void make_chain() const {
    make("m.pt2", "model");
    make("m.pte", "program", {out_ / "m.pt2"});
    make("report", "figures", {out_ / "m.pte"});
  }

  void make_numbered(int count, const std::string& text) const {
    OutputFolder folder(out_, {.is_also = [](const std::string& name) { return name.starts_with("output"); }}, {});
    for (int i = 0; i < count; ++i) write_file(folder.stage(format("output{}", i)), text);
    folder.commit();
  }

  static auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

  TemporaryFolder root_;
  Path out_ = root_.path() / "deep" / "out";
  std::string warnings_;
  const ContextScope scope_ = ContextScope({.on_warning = [this](const std::string& text) { warnings_ += text + "\n"; },
                                            .is_cancelled = [this] { return std::exchange(is_cancelled_, false); }});
};

TEST_F(OutputFolders, FilesAppearAtTheCommit) {
  OutputFolder folder(out_, {{"a", "sub/b", "c"}}, {});
  write_file(folder.stage("a"), "first");
  EXPECT_EQ(read_text(folder.stage("a")), "first");
  write_file(folder.stage("a"), "second");
  write_file(folder.stage("sub/b"), "b");
  write_file(folder.stage("c"), "c");
  folder.discard("c");
  EXPECT_EQ(folder.final_path(folder.stage("a")), out_ / "a");
  EXPECT_FALSE(exists(out_ / "a"));
  folder.commit();
  EXPECT_EQ(contents(), (Contents{{"a", "second"}, {"sub", ""}, {"sub/b", "b"}}));
  EXPECT_THAT(read_text(out_ / kManifestName), Not(testing::HasSubstr(root_.path().string())));
}

TEST_F(OutputFolders, ARunThatFailsChangesNothing) {
  write_file(OutputFolder(out_, {}, {}).stage("a"), "a");
  EXPECT_TRUE(is_empty(root_.path()));

  make_chain();
  write_file(out_ / "sub", "a file where a folder is needed");
  const Contents before = contents();
  for (const bool is_interrupted : {true, false}) {
    {
      OutputFolder folder(out_, {}, {});
      write_file(folder.stage("m.pt2"), "new");
      write_file(folder.stage("sub/b"), "b");
      is_cancelled_ = is_interrupted;
      EXPECT_ANY_THROW(folder.commit());
    }
    EXPECT_EQ(contents(), before);
  }
}

TEST_F(OutputFolders, TheNextRunRemovesTheStagingOfAKilledOne) {
  const pid_t child = fork();
  if (child == 0) {
    OutputFolder folder(out_, {}, {});
    write_file(folder.stage("a"), "a");
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  EXPECT_FALSE(contents().empty());
  make("b", "b");
  EXPECT_EQ(contents(), (Contents{{"b", "b"}}));
}

TEST_F(OutputFolders, AnInputIsNeverOverwritten) {
  make("a", "input");
  const Path links = root_.path() / "links";
  create_directory(links);
  create_symlink(out_ / "a", links / "a");
  create_directory_symlink(out_, root_.path() / "same");
  for (const Path& input : {out_ / "a", links / "a", links, root_.path() / "same" / "a", root_.path() / "same"})
    EXPECT_THAT([&] { OutputFolder(out_, {{"a"}}, {input}); }, fails_with("is an input")) << input;
  EXPECT_THAT([&] { OutputFolder(out_, {}, {out_ / "a"}).stage("a"); }, fails_with("is an input"));
  EXPECT_EQ(contents(), (Contents{{"a", "input"}}));
  // The folder may lie inside an input.
  make("a", "again", {out_.parent_path()});
}

TEST_F(OutputFolders, ResultsThatAreNotWrittenAgainGo) {
  make_numbered(24, "old");
  make_numbered(2, "new");
  EXPECT_EQ(contents(), (Contents{{"output0", "new"}, {"output1", "new"}}));
  EXPECT_EQ(warnings_, "");
}

TEST_F(OutputFolders, WhatWasMadeFromAChangedFileGoes) {
  make_chain();
  make("other.pt2", "other");
  make("m.pt2", "model");
  EXPECT_EQ(contents().size(), 4);
  make("m.pt2", "changed");
  EXPECT_EQ(contents(), (Contents{{"m.pt2", "changed"}, {"other.pt2", "other"}}));
}

TEST_F(OutputFolders, AStaleFileStaysWhileItIsAnInput) {
  make("m.pt2", "model");
  make("recipe", "rules", {out_ / "m.pt2"});
  make("m.pt2", "changed", {out_ / "recipe"});
  EXPECT_EQ(contents(), (Contents{{"m.pt2", "changed"}, {"recipe", "rules"}}));
}

TEST_F(OutputFolders, EditedAndUnknownFilesStay) {
  make_chain();
  write_file(out_ / "report", "my notes");
  write_file(out_ / "m.pt2", "my model");
  write_file(out_ / "output7", "mine");
  make("m.pt2", "changed");
  make_numbered(0, "");
  EXPECT_EQ(
      contents(),
      (Contents{{"m.pt2", "changed"}, {"m.edited.pt2", "my model"}, {"report", "my notes"}, {"output7", "mine"}}));
  for (const char* name : {"report", "m.edited.pt2", "output7"}) EXPECT_THAT(warnings_, testing::HasSubstr(name));
}

TEST_F(OutputFolders, AFolderWithoutAManifestLosesNothing) {
  make_chain();
  remove(out_ / kManifestName);
  OutputFolder folder(out_, {.names = {"m.pt2"}, .derived = {"m.pte", "m.svg"}}, {});
  write_file(folder.stage("m.pt2"), "changed");
  folder.commit();
  EXPECT_EQ(contents(), (Contents{{"m.pt2", "changed"}, {"m.pte", "program"}, {"report", "figures"}}));
  EXPECT_THAT(warnings_, testing::HasSubstr("also holds m.pte, not from this run"));
}

TEST_F(OutputFolders, AManifestCannotReachOutsideItsFolder) {
  write_manifest(out_, {{"../output0", {}}});
  EXPECT_THAT([&] { make_numbered(1, ""); }, fails_with("outside the folder"));
  write_file(out_ / kManifestName, R"({"format_version": 2})");
  EXPECT_THAT([&] { make_numbered(1, ""); }, fails_with("newer hexcast"));
}

TEST_F(OutputFolders, RunsAtOnceDoNotMix) {
  std::vector<std::thread> runs;
  for (int count = 10; count < 18; ++count) runs.emplace_back([=, this] { make_numbered(count, format("{}", count)); });
  for (std::thread& run : runs) run.join();
  const Contents files = contents();
  for (const auto& [name, text] : files) EXPECT_EQ(text, format("{}", files.size())) << name;
}

TEST_F(OutputFolders, ARunFailsIfAnotherReplacedItsSource) {
  make("m.pt2", "model");
  OutputFolder folder(out_, {{"m.pte"}}, {out_ / "m.pt2"});
  write_file(folder.stage("m.pte", {out_ / "m.pt2"}), "program");
  make("m.pt2", "changed");
  EXPECT_THAT([&] { folder.commit(); }, fails_with("another run replaced it"));
}

}  // namespace
}  // namespace hexcast::test
