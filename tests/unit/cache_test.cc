#include "hexcast/base/cache.h"

#include <thread>

#include "support.h"

namespace hexcast::test {
namespace {

class Caching : public testing::Test {
 protected:
  static std::string value_for(int number) { return std::string(100'000, 'x') + std::to_string(number); }

  /// Whether the value had to be computed.
  bool misses(int number) const {
    bool is_computed = false;
    const std::string value = cache_.remember(Digest("test").add(number), [&] {
      is_computed = true;
      return value_for(number);
    });
    EXPECT_TRUE(value == value_for(number));
    return is_computed;
  }

  std::vector<Path> files() const {
    return {std::filesystem::directory_iterator(folder_.path()), std::filesystem::directory_iterator()};
  }

  TemporaryFolder folder_;
  /// It has room for three values.
  Cache cache_{folder_.path(), 350'000};
};

TEST_F(Caching, AValueIsComputedOnce) {
  EXPECT_TRUE(misses(1));
  EXPECT_FALSE(misses(1));
  EXPECT_TRUE(misses(2));
}

TEST_F(Caching, WhatWasUsedLongestAgoGoesFirst) {
  for (const int number : {1, 2, 3}) misses(number);
  for (const Path& file : files()) last_write_time(file, last_write_time(file) - std::chrono::hours(1));
  for (const int number : {1, 3, 4}) misses(number);
  EXPECT_EQ(files().size(), 3);
  for (const int number : {1, 3, 4}) EXPECT_FALSE(misses(number));
  EXPECT_TRUE(misses(2));
}

TEST_F(Caching, AValueBeyondTheLimitPushesNothingOut) {
  misses(1);
  cache_.store(Digest("large"), std::string(400'000, 'x'));
  EXPECT_EQ(files().size(), 1);
  EXPECT_FALSE(misses(1));
}

TEST_F(Caching, OtherFilesInTheFolderStay) {
  write_file(folder_.path() / "notes.txt", std::string(400'000, 'x'));
  misses(1);
  EXPECT_EQ(files().size(), 2);
}

TEST_F(Caching, ADamagedEntryIsComputedAgain) {
  misses(1);
  const Path entry = files().at(0);
  const std::string whole(map_file(entry).text());
  std::vector<std::string> damaged = {"", whole.substr(0, 5), whole.substr(0, 50'000), whole + "x"};
  for (const size_t at : {size_t{0}, size_t{12}, size_t{70'000}}) damaged.emplace_back(whole).at(at) ^= 1;
  for (const std::string& contents : damaged) {
    write_file(entry, contents);
    EXPECT_TRUE(misses(1));
    EXPECT_FALSE(misses(1));
  }
}

TEST_F(Caching, AnEntryUnderAnotherNameDoesNotCount) {
  misses(1);
  misses(2);
  const std::vector<Path> entries = files();
  const Bytes first = map_file(entries.at(0));
  write_file(entries[0], map_file(entries.at(1)).text());
  write_file(entries[1], first.text());
  EXPECT_TRUE(misses(1));
}

TEST_F(Caching, ThreadsThatEvictEachOthersEntriesGetRightValues) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([this, thread] {
      for (int round = 0; round < 100; ++round) misses((thread + round) % 7);
    });
  }
}

TEST(Digests, TellValuesApartByTheirBordersAndLastBytes) {
  const auto of = [](const auto&... values) { return Digest().add(values...).text(); };
  EXPECT_NE(of(std::string("ab"), std::string("c")), of(std::string("a"), std::string("bc")));
  EXPECT_NE(of(std::optional<int>(0)), of(std::optional<int>()));
  const std::string large(5'000'000, 'x');
  EXPECT_NE(of(large + "a"), of(large + "b"));
  EXPECT_EQ(of(large + "a"), of(large + "a"));
}

}  // namespace
}  // namespace hexcast::test
