// libhexcast_runtime.so, through its C interface, on the mock NPU. These tests also run on Arm.

#include <thread>

#include "hexcast/formats/pte/facts.h"
#include "hexcast/runtime.h"
#include "support.h"
#include "toy_language_model.h"

namespace hexcast::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Floats4 = std::array<float, 4>;

hexcast_options mock_options() {
  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = HEXCAST_MOCK_NPU;
  return options;
}

class CModel : public testing::Test {
 protected:
  /// total += 2 (2 x) + bias, by two shards and two CPU kernels. The state has two places, as in a compiled model.
  CModel() {
    constexpr auto kFloat = static_cast<uint32_t>(qnn::DataType::F32);
    const auto twice = [](mock::Graph::Buffers inputs, mock::Graph::Buffers outputs) {
      for (size_t i = 0; i < 4; ++i) static_cast<float*>(outputs[0])[i] = 2 * static_cast<const float*>(inputs[0])[i];
    };
    using Action = pte::Instruction::Kind;
    const pte::Value row = {.kind = pte::Value::Kind::Tensor, .shape = {1, 4}};
    pte::Method method = {"forward", {row, row, row, row, row, row, row, {pte::Value::Kind::Int, 1}, {}}, {0}, {5}};
    method.values[3].data = Tensor::full(DType::F32, {1, 4}, 0.5).bytes();
    method.values[5].data = Tensor::full(DType::F32, {1, 4}, 100).bytes();
    method.values[5].offset = 0;
    method.arena_size = 64;
    method.kernels = {{"aten::add", "out"}};
    method.instructions = {{Action::Delegate, 0, {0, 1}},
                           {Action::Delegate, 1, {1, 2}},
                           {Action::Kernel, 0, {2, 3, 7, 4, 4}},
                           {Action::Kernel, 0, {4, 5, 7, 6, 6}},
                           {Action::Move, 0, {5, 8}},
                           {Action::Move, 0, {6, 5}},
                           {Action::Move, 0, {8, 6}}};
    for (const char* name : {"first shard", "second shard"}) {
      mock::npu().binaries[name] = {{"forward", {{"input_0_", kFloat, {1, 4}}}, {{"output_0", kFloat, {1, 4}}}, twice}};
      method.delegates.push_back(pte::pack({.context_binary = Bytes::copy_of(name),
                                            .soc_model = 69,
                                            .arch = 79,
                                            .performance_mode = 8,
                                            .spill_fill_bytes = 1 << 20}));
    }
    pte::Program program = {{method}};
    add_facts({{.method = "forward", .input_names = {"x"}}}, program);
    write_pte(path, program);
  }

  void TearDown() override { EXPECT_EQ(mock::npu().live_handles, 0); }

  hexcast_model* load() const {
    hexcast_model* model = nullptr;
    EXPECT_EQ(hexcast_model_load(path.c_str(), &options, &model), HEXCAST_OK) << hexcast_last_error();
    return model;
  }

  static Floats4 run(hexcast_model* model, Floats4 x) {
    Floats4 y = {};
    EXPECT_EQ(hexcast_model_bind(model, nullptr, "x", x.data(), sizeof x), HEXCAST_OK);
    EXPECT_EQ(hexcast_model_bind(model, "forward", "output_0", y.data(), sizeof y), HEXCAST_OK);
    EXPECT_EQ(hexcast_model_run(model, nullptr), HEXCAST_OK) << hexcast_last_error();
    return y;
  }

  TemporaryFolder folder;
  Path path = folder.path() / "model.pte";
  hexcast_options options = mock_options();
};

TEST_F(CModel, ListsItsPortsAndKeepsItsStateApartFromAnothers) {
  hexcast_model* one = load();
  hexcast_model* other = load();
  ASSERT_EQ(hexcast_model_method_count(one), 1);
  const hexcast_method& method = *hexcast_model_method(one, 0);
  EXPECT_STREQ(method.inputs[0].name, "x");
  EXPECT_THAT(Shape(method.outputs[0].shape, method.outputs[0].shape + method.outputs[0].rank), ElementsAre(1, 4));
  EXPECT_THAT(run(one, {1, 2, 3, -4}), ElementsAre(104.5, 108.5, 112.5, 84.5));
  EXPECT_THAT(run(one, {1, 0, 0, 0}), ElementsAre(109, 109, 113, 85));
  hexcast_model_free(one);
  EXPECT_THAT(run(other, {1, 0, 0, 0}), ElementsAre(104.5, 100.5, 100.5, 100.5));
  EXPECT_EQ(hexcast_model_reset(other), HEXCAST_OK);
  EXPECT_THAT(run(other, {}), testing::Each(100.5));
  hexcast_model_free(other);
}

TEST_F(CModel, ItsOwnBuffersAreSharedWithTheNpuAndItsShardsShareSpillFill) {
  mock::Npu& npu = mock::npu();
  npu.spill_fill_leaders = npu.spill_fill_members = npu.unshared_bytes = 0;
  hexcast_model* model = load();
  EXPECT_TRUE(npu.spill_fill_leaders == 1 && npu.spill_fill_members == 1);
  void* x = nullptr;
  ASSERT_EQ(hexcast_model_buffer(model, nullptr, "x", &x), HEXCAST_OK);
  const int64_t registrations = npu.registrations;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(hexcast_model_run(model, nullptr), HEXCAST_OK);
  EXPECT_TRUE(npu.unshared_bytes == 0 && npu.registrations == registrations);

  EXPECT_EQ(npu.corner, 0x70);
  EXPECT_EQ(hexcast_model_set_performance_mode(model, HEXCAST_MODE_NO_VOTE), HEXCAST_OK);
  EXPECT_EQ(npu.corner, 0);
  hexcast_model_free(model);
}

TEST_F(CModel, RunsWithAWarningIfTheNpuRefusesSharedMemory) {
  std::string warning;
  options.user = &warning;
  options.on_warning = [](const char* text, void* user) { *static_cast<std::string*>(user) = text; };
  mock::npu().refuses_shared_memory = true;
  hexcast_model* model = load();
  EXPECT_THAT(run(model, {}), testing::Each(100.5));
  EXPECT_THAT(warning, HasSubstr("each call copies"));
  mock::npu().refuses_shared_memory = false;
  hexcast_model_free(model);
}

TEST_F(CModel, LoadsFromMemoryThatIsGoneAfterwards) {
  for (const size_t offset : {0, 3}) {
    hexcast_model* model = nullptr;
    std::string memory = std::string(offset, ' ') + std::string(map_file(path).text());
    ASSERT_EQ(hexcast_model_load_memory(memory.data() + offset, memory.size() - offset, &options, &model), HEXCAST_OK);
    std::ranges::fill(memory, '\xff');
    EXPECT_THAT(run(model, {}), testing::Each(100.5));
    hexcast_model_free(model);
  }
}

TEST_F(CModel, EachMisuseHasAStatusAndAMessage) {
  const auto expect_invalid = [](hexcast_status status, const char* words) {
    EXPECT_EQ(status, HEXCAST_INVALID_ARGUMENT) << words;
    EXPECT_THAT(hexcast_last_error(), HasSubstr(words));
  };
  hexcast_model* model = load();
  std::array<float, 5> buffer = {};
  expect_invalid(hexcast_model_run(model, nullptr), "the input x has no values");
  expect_invalid(hexcast_model_run(model, "backward"), "choose one of forward");
  expect_invalid(hexcast_model_run(nullptr, nullptr), "null");
  expect_invalid(hexcast_model_bind(model, nullptr, "x", buffer.data(), 20), "needs 16 bytes");
  expect_invalid(hexcast_model_bind(model, nullptr, "x", reinterpret_cast<char*>(buffer.data()) + 1, 16),
                 "multiple of 4");
  expect_invalid(hexcast_model_bind(model, nullptr, "output0", buffer.data(), 16), "did you mean output_0");
  expect_invalid(hexcast_model_set_performance_mode(model, 9), "from -1 to 8");
  hexcast_model_free(model);
  const hexcast_options zeros = {};
  expect_invalid(hexcast_model_load(path.c_str(), &zeros, &model), "HEXCAST_OPTIONS_INIT");
  EXPECT_EQ(model, nullptr);
  options.qnn_libraries = folder.path().c_str();
  EXPECT_EQ(hexcast_model_load(path.c_str(), &options, &model), HEXCAST_LOAD_FAILED);
  EXPECT_THAT(hexcast_last_error(), HasSubstr("libQnnHtp.so"));
}

TEST_F(CModel, AThousandCyclesOnTwoThreadsLeaveNothing) {
  const auto cycle = [this] {
    for (int i = 0; i < 500; ++i) {
      hexcast_model* model = load();
      EXPECT_EQ(run(model, {static_cast<float>(i)})[0], 100.5 + 4 * i);
      hexcast_model_free(model);
    }
  };
  std::thread other(cycle);
  cycle();
  other.join();
}

/// Loads the bytes, and runs each method on zeros.
hexcast_status try_file(const std::string& file, const hexcast_options& options) {
  hexcast_model* model = nullptr;
  hexcast_status status = hexcast_model_load_memory(file.data(), file.size(), &options, &model);
  for (size_t index = 0; index < hexcast_model_method_count(model); ++index) {
    const hexcast_method& method = *hexcast_model_method(model, index);
    void* data = nullptr;
    for (size_t i = 0; i < method.input_count; ++i)
      hexcast_model_buffer(model, method.name, method.inputs[i].name, &data);
    status = std::max(status, hexcast_model_run(model, method.name));
  }
  hexcast_model_free(model);
  return status;
}

TEST_F(CModel, ADamagedFileGivesAStatus) {
  const std::string whole(map_file(path).text());
  const size_t table_size = map_file(path).read<uint64_t>(16);
  int refused = 0;
  for (size_t position = 0; position < table_size; ++position) {
    for (const int flip : {0x01, 0x80}) {
      std::string damaged = whole;
      damaged[position] = static_cast<char>(damaged[position] ^ flip);
      refused += try_file(damaged, options) != HEXCAST_OK ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 500);
  for (size_t size = 1; size < whole.rfind("second shard") + 12; size += 37)
    EXPECT_EQ(try_file(whole.substr(0, size), options), HEXCAST_LOAD_FAILED);
  EXPECT_EQ(try_file(replaced(whole, "first shard", "first shart"), options), HEXCAST_LOAD_FAILED);
  EXPECT_THAT(hexcast_last_error(), HasSubstr("damaged"));
}

class CChat : public testing::Test {
 protected:
  CChat() { chat_options.temperature = 0; }

  void TearDown() override {
    hexcast_chat_free(chat);
    EXPECT_EQ(mock::npu().live_handles, 0);
    EXPECT_FALSE(model.was_misled);
  }

  void open() {
    hexcast_chat_free(chat);
    const hexcast_options options = mock_options();
    ASSERT_EQ(hexcast_chat_open(folder.path().c_str(), &options, &chat_options, &chat), HEXCAST_OK)
        << hexcast_last_error();
  }

  /// The callback gets the text so far, and returns whether to cancel.
  hexcast_status send(const std::string& message, int64_t most,
                      const std::function<bool(const std::string&)>& on_text = nullptr) {
    std::string streamed;
    std::function<int(const char*)> take = [&](const char* piece) {
      streamed += piece;
      return on_text && on_text(streamed) ? 1 : 0;
    };
    const auto callback = [](int32_t, const char* text, size_t, void* user) {
      return (*static_cast<decltype(take)*>(user))(text);
    };
    const hexcast_status status = hexcast_chat_send(chat, message.c_str(), most, callback, &take, &answer);
    EXPECT_EQ(streamed, answer.text);
    return status;
  }

  std::string reply_to(const std::string& message, int64_t most) {
    EXPECT_EQ(send(message, most), HEXCAST_OK) << hexcast_last_error();
    return answer.text;
  }

  TemporaryFolder folder;
  ToyLanguageModel model = ToyLanguageModel(folder.path(), {24, 40, 64});
  hexcast_chat_options chat_options = HEXCAST_CHAT_OPTIONS_INIT;
  hexcast_chat* chat = nullptr;
  hexcast_answer answer = HEXCAST_ANSWER_INIT;
};

TEST_F(CChat, KeepsItsKvCacheAndMovesToLongerContexts) {
  open();
  mock::npu().unshared_bytes = 0;
  const int64_t registrations = mock::npu().registrations;
  EXPECT_EQ(reply_to("Hello there", 9), "fgabcdefg");
  EXPECT_TRUE(answer.tokens == 9 && answer.steps == 9 && answer.prompt_tokens == 12 && answer.is_cut == 1);
  EXPECT_EQ(model.widths_and_contexts.back(), std::pair(int64_t{1}, int64_t{24}));

  const std::string second = reply_to("And now a longer one?", 15);
  EXPECT_EQ(answer.prompt_tokens, 24);
  EXPECT_EQ(model.seen, "Hello there;fgabcdefg;And now a longer one?;" + second.substr(0, 14));
  EXPECT_EQ(model.widths_and_contexts.back(), std::pair(int64_t{1}, int64_t{64}));
  EXPECT_TRUE(mock::npu().unshared_bytes == 0 && mock::npu().registrations == registrations);

  ASSERT_EQ(hexcast_chat_reset(chat, nullptr), HEXCAST_OK);
  ASSERT_EQ(hexcast_chat_add(chat, "user", "Hello"), HEXCAST_OK);
  reply_to("Hi", 2);
  EXPECT_EQ(model.seen, "Hello;Hi;f");
  EXPECT_EQ(model.widths_and_contexts.back(), std::pair(int64_t{1}, int64_t{24}));
}

TEST_F(CChat, ALongChatKeepsItsSystemPromptAndItsLatestTokens) {
  chat_options.system_prompt = "Be brief";
  open();
  std::string all = "Be brief;";
  for (int turn = 0; turn < 12; ++turn) {
    const std::string message = format("Turn {}{}", turn, std::string(turn * turn % 45, '!'));
    all += message + ";" + reply_to(message, 1 + turn * 13 % 70);
    ASSERT_TRUE(model.seen.starts_with("Be brief;"));
    if (answer.tokens > 1) {
      EXPECT_EQ(model.seen.substr(9), all.substr(9 + answer.evicted_tokens, all.size() - 10 - answer.evicted_tokens));
      EXPECT_GE(model.seen.size(), std::min<size_t>(all.size() - 1, 48));
    }
    all += ';';
  }
  EXPECT_GT(all.size(), 6 * 64);
  EXPECT_EQ(send(std::string(60, 'x'), 5), HEXCAST_RUN_FAILED);
  EXPECT_THAT(hexcast_last_error(), HasSubstr("does not fit"));
  EXPECT_EQ(reply_to("Still there?", 3), "fga");
}

TEST_F(CChat, EvictionSparesALongSystemPromptAndTheCurrentMessage) {
  const std::string system = "This system prompt is a long one";
  chat_options.system_prompt = system.c_str();
  open();
  reply_to("Hi", 2);
  const std::string reply = reply_to("A question of some size", 7);
  EXPECT_GT(answer.evicted_tokens, 0);
  EXPECT_EQ(model.seen, system + ";A question of some size;" + reply.substr(0, 6));
  reply_to("Go on", 100);
  EXPECT_TRUE(model.seen.starts_with(system + ";"));
}

TEST_F(CChat, AnAnswerAsLongAsTheContextNeitherChangesItsMethodNorClosesTheGap) {
  for (const int32_t speculate : {0, 1}) {
    chat_options.speculate = speculate;
    open();
    model.widths_and_contexts.clear();
    int64_t last_gap = 0;
    const auto check_step = [&](const std::string& text) {
      if (text.size() > 1) {
        EXPECT_EQ(model.widths_and_contexts.back(), std::pair(int64_t{speculate == 1 ? 8 : 1}, int64_t{64}));
      }
      EXPECT_GE(model.gap, std::exchange(last_gap, model.gap));
      return false;
    };
    ASSERT_EQ(send(std::string(60, 'x'), 64, check_step), HEXCAST_OK);
    EXPECT_TRUE(answer.evicted_tokens >= 60 && model.gap == answer.evicted_tokens);
    reply_to("Again", 2);
    EXPECT_EQ(model.gap, 0);
  }
}

TEST_F(CChat, SpeculationGivesTheSameTokensInFewerSteps) {
  const TemporaryFolder draft_folder;
  const ToyLanguageModel draft(draft_folder.path(), {32}, 6);
  for (const double temperature : {0.0, 0.8}) {
    const auto two_answers = [&](int32_t speculate, const char* draft_bundle) {
      chat_options = {sizeof chat_options, nullptr, temperature, 1, 7, speculate, draft_bundle};
      open();
      const std::string first = reply_to("Hello", 150);
      return first + reply_to("Again", 150) + model.seen.substr(0, 20);
    };
    const std::string plain = two_answers(0, nullptr);
    EXPECT_EQ(answer.steps, 150);
    EXPECT_EQ(plain.find('.') != std::string::npos, temperature > 0);
    for (const auto& [speculate, bundle] : {std::pair<int, const char*>(1, nullptr),
                                            {0, draft_folder.path().c_str()},
                                            {1, draft_folder.path().c_str()}}) {
      EXPECT_EQ(two_answers(speculate, bundle).substr(0, 300), plain.substr(0, 300));
      EXPECT_LT(answer.steps, 120);
    }
  }
  EXPECT_FALSE(draft.was_misled);
}

TEST_F(CChat, ACancelledAnswerStaysInTheChatAndACancelledPromptDoesNot) {
  open();
  EXPECT_EQ(send("One", 50, [](const std::string& text) { return text.size() == 3; }), HEXCAST_CANCELLED);
  EXPECT_STREQ(answer.text, "fga");
  model.on_step = [this] { std::thread(hexcast_chat_cancel, chat).join(); };
  EXPECT_EQ(send("A message of several steps", 50), HEXCAST_CANCELLED);
  model.on_step = nullptr;
  reply_to("Two", 2);
  EXPECT_EQ(model.seen, "One;fga;Two;f");
}

TEST_F(CChat, VotesOnlyWhileItAnswersAndTakesOneCallAtATime) {
  open();
  EXPECT_EQ(mock::npu().corner, 0);
  send("Hi", 1, [this](const std::string&) {
    EXPECT_EQ(mock::npu().corner, 0xA0);
    EXPECT_EQ(hexcast_chat_reset(chat, nullptr), HEXCAST_BUSY);
    return false;
  });
  EXPECT_EQ(mock::npu().corner, 0);
  EXPECT_EQ(send("\xff", 1), HEXCAST_INVALID_ARGUMENT);
}

TEST_F(CChat, ADamagedBundleGivesAStatus) {
  const hexcast_options options = mock_options();
  for (const char* name : {"model.pte", "tokenizer.json", "chat_template.jinja"}) {
    const std::string whole(map_file(folder.path() / name).text());
    std::mt19937 random(0);
    int refused = 0;
    for (int attempt = 0; attempt < 300; ++attempt) {
      std::string damaged = whole;
      damaged[random() % std::min<size_t>(whole.size(), 8000)] ^= static_cast<char>(1 << random() % 8);
      write_file(folder.path() / name, damaged);
      const bool works = hexcast_chat_open(folder.path().c_str(), &options, nullptr, &chat) == HEXCAST_OK &&
                         send("Hi", 2) == HEXCAST_OK;
      refused += works ? 0 : 1;
      hexcast_chat_free(std::exchange(chat, nullptr));
    }
    EXPECT_GT(refused, 30) << name;
    std::filesystem::remove(folder.path() / name);
    EXPECT_EQ(hexcast_chat_open(folder.path().c_str(), &options, nullptr, &chat), HEXCAST_LOAD_FAILED);
    EXPECT_THAT(hexcast_last_error(), HasSubstr(name));
    write_file(folder.path() / name, whole);
  }
  // A file that swaps two tensors of one shape still runs.
  model.was_misled = false;
}

}  // namespace
}  // namespace hexcast::test
