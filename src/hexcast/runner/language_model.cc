#include <cstdio>
#include <iostream>

#include "hexcast/base/error.h"
#include "hexcast/drivers/text_generator.h"
#include "hexcast/generate/remote.h"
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

class Model {
 public:
  explicit Model(const Flags& flags)
      : flags_(flags),
        load_start_ms_(generate::now_ms()),
        generator_(open_generator()),
        load_end_ms_(generate::now_ms()),
        sampler_(flags.temperature, flags.top_p, flags.seed) {
    generator_.after_each_step([&flags] { report_step(flags); });
  }

  generate::Conversation::Model facts() const { return generator_.facts(); }

  generate::Continuation write(const generate::Prompt& prompt, generate::GenerationOptions generation) {
    generation.stop_tokens.insert(flags_.stop_tokens.begin(), flags_.stop_tokens.end());
    if (!flags_.logits_path.empty()) generation.on_logits = [&](const Tensor& row) { logits_ += row.bytes().text(); };
    generate::Continuation result = generator_.write(prompt, sampler_, generation);
    result.timings.load_start_ms = load_start_ms_;
    result.timings.load_end_ms = load_end_ms_;
    return result;
  }

  /// Writes the logits of the answers since the last call.
  void save_logits() {
    if (!flags_.logits_path.empty()) write_file(flags_.logits_path, std::exchange(logits_, ""));
  }

  void finish(const std::string& output, const generate::Timings& timings) {
    std::printf("PyTorchObserver %s\n", timings.to_json().c_str());
    write_file(flags_.output_path, output);
    write_file(flags_.performance_output_path, format("{}", timings.decode_rate()));
    save_logits();
  }

  void score(const Tokens& tokens, int64_t tail) {
    if (tail < 0 || tail >= std::ssize(tokens)) fail("--scored_tail must be less than the prompt's length");
    const Tensor logits =
        generator_.logits_of({tokens.begin(), tokens.end() - tail}, {tokens.end() - tail, tokens.end()});
    write_file(flags_.logits_path, logits.bytes().text());
  }

 private:
  generate::Programs read_programs(const std::string& path) const {
    generate::Programs programs = generate::read_programs(path);
    if (flags_.eval_mode == 0)
      std::erase_if(programs.decoder.methods,
                    [](const pte::Method& method) { return method.name.starts_with(generate::kPrefillMethod); });
    return programs;
  }

  runtime::Platform platform_for(const generate::Programs& programs) {
    return platform_of(npus_.emplace_back(open_npu(programs.decoder, flags_, true)), flags_);
  }

  generate::Decoder open_draft() {
    const generate::Programs programs = read_programs(flags_.draft_path);
    return with_context(flags_.draft_path, [&] { return generate::open_compiled(programs, platform_for(programs)); });
  }

  drivers::TextGenerator open_generator() {
    const generate::Programs programs = read_programs(flags_.model_path);
    std::function<generate::Decoder()> draft;
    if (!flags_.draft_path.empty()) draft = [this] { return open_draft(); };
    return with_context(flags_.model_path, [&] {
      return drivers::TextGenerator::of_programs(programs, platform_for(programs), flags_.speculate, draft);
    });
  }

  const Flags& flags_;
  double load_start_ms_;
  std::vector<platforms::LocalNpu> npus_;
  drivers::TextGenerator generator_;
  double load_end_ms_;
  generate::Sampler sampler_;
  std::string logits_;
};

void print_token(Token token) { std::printf("%s\n", format("{}{}", generate::kTokenLine, token).c_str()); }

void continue_tokens(const Flags& flags) {
  const Tokens prompt =
      read_tokens(flags.tokenized_prompt, drivers::describe_language_model(pte::read_pte(flags.model_path)).vocabulary);
  Model model(flags);
  if (flags.scored_tail) return model.score(prompt, *flags.scored_tail);
  generate::check_fit(std::ssize(prompt), flags.seq_len, model.facts().capacity);
  const generate::Continuation answer =
      model.write({prompt}, {.most_new_tokens = flags.seq_len - std::ssize(prompt), .on_token = print_token});
  std::string ids;
  for (const Token token : answer.tokens) ids += format("{}\n", token);
  model.finish(ids, answer.timings);
}

void serve(const Flags& flags) {
  Model model(flags);
  for (std::string line; std::getline(std::cin, line);) {
    generate::Request request = generate::parse_request(line);
    for (generate::Image& image : request.prompt.images) {
      const Bytes file = map_file(generate::image_file_name(image));
      image.pixel_values = Tensor(DType::F32, {static_cast<int64_t>(file.size() / sizeof(float))}, file);
    }
    const generate::Continuation answer =
        model.write(request.prompt, {.most_new_tokens = request.most_new_tokens, .on_token = print_token});
    model.save_logits();
    std::printf("%s\n", generate::summary_line(answer).c_str());
  }
}

void chat(const Flags& flags) {
  const generate::Language language = generate::read_language(flags.tokenizer_path);
  if (const Path own = Path(flags.draft_path).replace_filename(language.tokenizer_name());
      !flags.draft_path.empty() && exists(own))
    generate::check_draft_tokenizer(language.tokenizer, generate::read_language(own).tokenizer);
  Model model(flags);
  const auto print = [](Token, const std::string& text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };
  generate::Conversation conversation(language, model.facts(), flags.system_prompt);
  std::string output;
  generate::Answer last;
  for (const std::string& prompt : flags.prompts) {
    last = conversation.reply_to(prompt, std::bind_front(&Model::write, &model),
                                 {.most_tokens = flags.seq_len, .on_text = print});
    std::puts("");
    output += last.text + "\n";
  }
  model.finish(output, last.timings);
}

}  // namespace

void run_language_model(const Flags& flags) {
  if (flags.serves) return serve(flags);
  flags.prompts.empty() ? continue_tokens(flags) : chat(flags);
}

}  // namespace hexcast::runner
