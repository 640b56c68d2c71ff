#include "hexcast/tasks/vision/image_answers.h"

#include <array>

#include "hexcast/base/context.h"
#include "hexcast/base/progress.h"
#include "hexcast/passes/passes.h"

namespace hexcast::tasks {
namespace {

generate::Decoder decoder_with(const llm::Config& config, const llm::GraphMaker& graphs, const ir::Graph& encoder,
                               Ints widths) {
  for (int64_t& width : widths) width = std::min(width, config.context / 4);
  return host_decoder(config, graphs, {.widths = std::move(widths), .images = encoder_on_host(encoder)});
}

constexpr int64_t kWideStep = 32;

}  // namespace

std::string own_question(size_t number) {
  constexpr std::array kQuestions = {"Describe this image.",
                                     "What do you see here? Answer in detail.",
                                     "Which colours does the picture have, and where are they?",
                                     "Write a caption for this photo.",
                                     "Is there any text in the image? Explain your answer.",
                                     "What is the main object, and what is behind it?",
                                     "Tell a short story about this scene."};
  return kQuestions[number % kQuestions.size()];
}

generate::Prompt prompt_about(const generate::Image& image, const std::string& question,
                              const generate::Language& language, int64_t context) {
  generate::Prompt prompt = {.tokens = language.encode({{"user", question, {image}}}, true), .images = {image}};
  if (std::ssize(prompt.tokens) >= context)
    fail("an image with a question has {}, which leaves no room for an answer; build with a larger {}",
         count_of(prompt.tokens.size(), "token"), spelled("max_seq_len"));
  return prompt;
}

std::shared_ptr<generate::ImageEmbeddings> encoder_on_host(const ir::Graph& encoder) {
  return std::make_shared<generate::ImageEmbeddings>(llm::host_method(passes::simplify(encoder)));
}

ImageAnswers::ImageAnswers(const llm::Config& config, const llm::GraphMaker& floats, const ir::Graph& float_encoder,
                           const llm::GraphMaker& quantized, const ir::Graph& quantized_encoder)
    : floats_(decoder_with(config, floats, float_encoder, {kWideStep, 1})),
      quantized_(decoder_with(config, quantized, quantized_encoder, {kWideStep, 1})) {}

void ImageAnswers::ask_about(size_t image_count, const std::function<generate::Image(size_t)>& image_at,
                             const generate::Language& language, int64_t most_new_tokens) {
  Progress progress("Answering about images", image_count);
  for (size_t i = 0; i < image_count; ++i) {
    add(prompt_about(image_at(i), own_question(i), language, quantized_.capacity()),
        {most_new_tokens, language.stop_tokens});
    progress.step();
  }
}

void ImageAnswers::add(const generate::Prompt& prompt, const generate::GenerationOptions& generation) {
  Tensors wanted;
  generate::GenerationOptions own = generation;
  own.most_new_tokens = std::min(own.most_new_tokens, quantized_.capacity() - std::ssize(prompt.tokens));
  own.on_logits = [&](const Tensor& row) { wanted.push_back(row.clone()); };
  generate::Sampler likeliest(0, 1, 0);
  const generate::Tokens answer = floats_.write(prompt, likeliest, own).tokens;

  generate::Tokens rest = {prompt.tokens.back()};
  rest.insert(rest.end(), answer.begin(), answer.end() - 1);
  quantized_.rewind(0);
  quantized_.show(prompt.images);
  quantized_.feed(std::span(prompt.tokens).first(prompt.tokens.size() - 1));
  auto next = wanted.begin();
  quantized_.feed(rest, [&](const Tensor& logits) {
    for (int64_t row = 0; row < logits.shape()[0]; ++row) predictions_.add(*next++, generate::rows_of(logits, row, 1));
  });
  ++image_count_;
  token_count_ += answer.size();
}

void ImageAnswers::report(const std::string& images, analysis::Report& report) const {
  predictions_.report("images", report);
  report.notes.push_back(
      format("The images' figures are of the float model's answers about {}, with {} in all, on the host engine.",
             count_of(image_count_, images), count_of(token_count_, "token")));
}

}  // namespace hexcast::tasks
