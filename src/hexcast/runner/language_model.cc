#include <cstdio>

#include "hexcast/base/error.h"
#include "hexcast/generate/answer.h"
#include "hexcast/generate/compiled_decoder.h"
#include "hexcast/runner/flags.h"

namespace hexcast::runner {
namespace {

using generate::Token;
using generate::Tokens;

Tokens read_tokens(const Path& path, int64_t vocabulary) {
  const Bytes file = map_file(path);
  if (file.size() % sizeof(uint64_t) != 0) fail("{}: is not a list of 64-bit token ids", path.string());
  Tokens tokens;
  for (size_t offset = 0; offset < file.size(); offset += sizeof(uint64_t)) {
    const auto id = file.read<uint64_t>(offset);
    if (id >= static_cast<uint64_t>(vocabulary))
      fail("{}: has the id {}, but the model has {} tokens", path.string(), id, vocabulary);
    tokens.push_back(static_cast<Token>(id));
  }
  return tokens;
}

generate::Decoder open_decoder(const Flags& flags) {
  pte::Program program = pte::read_pte(flags.model_path);
  if (flags.eval_mode == 0)
    std::erase_if(program.methods, [](const pte::Method& method) { return method.name == generate::kPrefillMethod; });
  generate::Decoder decoder =
      with_context(flags.model_path, [&] { return generate::open_compiled(program, make_loader(flags)); });
  decoder.after_each_step([&flags] { report_step(flags); });
  return decoder;
}

class Model {
 public:
  explicit Model(const Flags& flags)
      : flags_(flags),
        load_start_ms_(generate::now_ms()),
        decoder_(open_decoder(flags)),
        load_end_ms_(generate::now_ms()),
        sampler_(flags.temperature, flags.top_p, flags.seed) {}

  generate::GenerationOptions generation() const {
    return {flags_.seq_len, {flags_.stop_tokens.begin(), flags_.stop_tokens.end()}};
  }

  generate::Continuation write(const Tokens& prompt, generate::GenerationOptions generation) {
    if (!flags_.logits_path.empty()) generation.on_logits = [&](const Tensor& row) { logits_ += row.bytes().text(); };
    generate::Continuation result = continue_prompt(decoder_, prompt, sampler_, generation);
    result.timings.load_start_ms = load_start_ms_;
    result.timings.load_end_ms = load_end_ms_;
    return result;
  }

  void finish(const std::string& output, const generate::Timings& timings) const {
    std::printf("PyTorchObserver %s\n", timings.to_json().c_str());
    write_file(flags_.output_path, output);
    write_file(flags_.performance_output_path, format("{}", timings.decode_rate()));
    if (!flags_.logits_path.empty()) write_file(flags_.logits_path, logits_);
  }

  void score(const Tokens& tokens, int64_t tail) {
    if (tail < 0 || tail >= std::ssize(tokens)) fail("--scored_tail must be less than the prompt's length");
    const Tensor logits =
        logits_of(decoder_, {tokens.begin(), tokens.end() - tail}, {tokens.end() - tail, tokens.end()});
    write_file(flags_.logits_path, logits.bytes().text());
  }

 private:
  const Flags& flags_;
  double load_start_ms_;
  generate::Decoder decoder_;
  double load_end_ms_;
  generate::Sampler sampler_;
  std::string logits_;
};

void continue_tokens(const Flags& flags) {
  const Tokens prompt =
      read_tokens(flags.tokenized_prompt, generate::describe_decoder(pte::read_pte(flags.model_path)).vocabulary);
  Model model(flags);
  if (flags.scored_tail) return model.score(prompt, *flags.scored_tail);
  std::string ids;
  generate::GenerationOptions generation = model.generation();
  generation.on_token = [&](Token token) {
    std::printf("token %d\n", token);
    ids += format("{}\n", token);
  };
  const generate::Timings timings = model.write(prompt, generation).timings;
  model.finish(ids, timings);
}

#ifdef HEXCAST_RUN_TOKENIZER
void chat(const Flags& flags) {
  const generate::Language language = generate::read_language(flags.tokenizer_path);
  Model model(flags);
  generate::GenerationOptions generation = model.generation();
  generation.stop_tokens.insert(language.stop_tokens.begin(), language.stop_tokens.end());
  const generate::Writer writer = std::bind_front(&Model::write, &model);
  const auto print = [](const std::string& text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };

  generate::Messages messages;
  if (!flags.system_prompt.empty()) messages.push_back({"system", flags.system_prompt});
  std::string output;
  generate::Answer last;
  for (const std::string& prompt : flags.prompts) {
    messages.push_back({"user", prompt});
    last = answer(writer, language.tokenizer, language.encode(messages, true), generation, print);
    print("\n");
    messages.push_back({"assistant", last.text});
    output += last.text + "\n";
  }
  model.finish(output, last.timings);
}
#else
void chat(const Flags&) { fail("this hexcast-run was built without the tokenizer, so it needs --tokenized_prompt"); }
#endif

}  // namespace

void run_language_model(const Flags& flags) { flags.prompts.empty() ? continue_tokens(flags) : chat(flags); }

}  // namespace hexcast::runner
