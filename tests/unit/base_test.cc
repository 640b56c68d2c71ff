#include <latch>
#include <thread>

#include "hexcast/base/arena.h"
#include "hexcast/base/background_task.h"
#include "hexcast/base/child_process.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/side_by_side.h"
#include "support.h"

namespace hexcast::test {
namespace {

TEST(OutputFile, KeepsTheOldFileUnlessItIsCommitted) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "result";
  write_file(path, "old");
  OutputFile(path).write_at(0, "half of the new");
  EXPECT_EQ(map_file(path).text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

void work_until_interrupted() {
  for (;; std::this_thread::yield()) check_interrupt();
}

TEST(SideBySide, JobsRunAtOnceAndTheCallerHearsThem) {
  std::vector<size_t> steps;
  std::vector<std::string> warnings;
  const ContextScope scope({.on_progress = [&](const std::string&, size_t done, size_t) { steps.push_back(done); },
                            .on_warning = [&](const std::string& text) { warnings.push_back(text); }});
  std::latch both_started(2);
  run_side_by_side("Working", 2, 2, [&](size_t index) {
    both_started.arrive_and_wait();
    warn(std::to_string(index));
  });
  EXPECT_THAT(steps, testing::ElementsAre(0, 1, 2));
  EXPECT_THAT(warnings, testing::UnorderedElementsAre("0", "1"));
}

TEST(SideBySide, AFailureEndsTheOtherJobs) {
  const auto job = [](size_t index) { index == 0 ? work_until_interrupted() : fail("the cause"); };
  EXPECT_THAT([&] { run_side_by_side("Working", 2, 2, job); }, fails_with("the cause"));
}

TEST(SideBySide, CtrlCEndsAllJobs) {
  std::atomic<bool> is_pressed = false;
  const ContextScope scope({.is_cancelled = [&] { return is_pressed.load(); }});
  const auto job = [&](size_t index) {
    if (index == 1) is_pressed = true;
    work_until_interrupted();
  };
  EXPECT_THROW(run_side_by_side("Working", 3, 2, job), Interrupted);
}

TEST(BackgroundTask, TheCallerHearsItOnlyWhileWaiting) {
  std::vector<std::string> heard;
  const ContextScope scope({.on_progress = [&](const std::string& task, size_t, size_t) { heard.push_back(task); },
                            .on_warning = [&](const std::string& text) { heard.push_back(text); }});
  std::latch has_spoken(1);
  BackgroundTask task([&] {
    const Progress progress("Working", 1);
    warn("careful");
    has_spoken.count_down();
    fail("the cause");
  });
  has_spoken.wait();
  EXPECT_THAT(heard, testing::IsEmpty());
  EXPECT_THAT([&] { task.wait(); }, fails_with("the cause"));
  EXPECT_THAT(heard, testing::ElementsAre("Working", "careful"));
}

TEST(Arena, BuffersThatLiveTogetherNeverOverlap) {
  Random random(1);
  std::vector<Lifetime> buffers;
  size_t total = 0;
  for (size_t step = 0; step < 100; ++step) {
    buffers.push_back({static_cast<size_t>(random.between(1, 5000)), step, step + random.between(0, 6)});
    total += buffers.back().size;
  }
  const ArenaPlan plan = plan_arena(buffers);
  EXPECT_LT(plan.size, total / 5);
  for (size_t a = 0; a < buffers.size(); ++a) {
    for (size_t b = a + 1; b <= std::min(buffers[a].last_step, buffers.size() - 1); ++b) {
      EXPECT_TRUE(plan.offsets[a] + buffers[a].size <= plan.offsets[b] ||
                  plan.offsets[b] + buffers[b].size <= plan.offsets[a]);
    }
  }
}

TEST(Parallel, AnErrorInAnyThreadReachesTheCaller) {
  const ContextScope three_threads({.threads = 3});
  const auto work = [](int64_t, int64_t end) {
    if (end == 1000) fail("the last part");
  };
  EXPECT_THAT([&] { parallel_for(1000, 1, work); }, fails_with("the last part"));
}

TEST(Parallel, EachThreadHasItsOwnCountAndPool) {
  std::latch all_inside(5);
  const auto work_on = [&](int threads) {
    const ContextScope scope({.threads = threads});
    parallel_for(threads, 1, [&](int64_t, int64_t) { all_inside.arrive_and_wait(); });
    EXPECT_EQ(thread_count(), threads);
  };
  const std::jthread other(work_on, 2);
  work_on(3);
}

TEST(Tensor, AViewMayNotLeaveItsStorage) {
  const Bytes storage = Tensor::full(DType::F32, {6}, 0).bytes();
  EXPECT_EQ(Tensor::from_view(DType::F32, storage, {2, 2}, {1, 3}, 1).size(), 4);
  EXPECT_THROW(Tensor::from_view(DType::F32, storage, {2, 2}, {1, 3}, 2), Error);
}

TEST(Tensor, ATransposeIsRightAroundItsTiles) {
  for (const int64_t rows : {3, 4, 17, 67}) {
    for (const int64_t columns : {2, 4, 21, 70}) {
      const Tensor numbered = Tensor::of({2, rows, columns}, sequence(0, 2 * rows * columns)).to(DType::F32);
      const Ints moved = numbered.transposed({0, 2, 1}).to_vector<int64_t>();
      for (int64_t i = 0; i < std::ssize(moved); ++i)
        ASSERT_EQ(moved[i], (i / (rows * columns) * rows + i % rows) * columns + i / rows % columns);
    }
  }
}

TEST(Tensor, AnEmptyAxisDoesNotExcuseImpossibleOnes) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_EQ(Tensor(DType::F32, {3, 0, 5}).transposed({2, 1, 0}).shape(), (Shape{5, 0, 3}));
  for (const Shape& shape : {Shape{0, kHuge, kHuge}, Shape{kHuge, 0, kHuge}, Shape{kHuge, kHuge, 0}})
    EXPECT_THROW(Tensor(DType::F32, shape), Error);
  EXPECT_THROW(dense_strides({0, kHuge, kHuge}), Error);
}

TEST(Tensor, HalvesRoundToEvenAndOverflow) {
  const Tensor values = Tensor::of({4}, std::vector<float>{2049, 2051, 7e4F, 6e-8F});
  EXPECT_THAT(values.to(DType::F16).to_vector<float>(), testing::ElementsAre(2048, 2052, ir::kInfinity, 0x1p-24F));
}

TEST(ChildProcess, OneThatDoesNoWorkIsFoundStalled) {
  ChildProcess child(
      {.name = "the sleeper", .command = {"sleep", "600"}, .stall_limit = std::chrono::milliseconds(200)});
  std::byte answer{};
  EXPECT_THAT([&] { child.read({&answer, 1}); }, fails_with("the sleeper stalled"));
}

TEST(Text, MarkupStaysText) { EXPECT_EQ(escape_markup("<a b=\"&\">"), "&#60;a b=&#34;&#38;&#34;&#62;"); }

}  // namespace
}  // namespace hexcast::test
