#include "hexcast/api/embed_texts.h"
#include "hexcast/api/open_model.h"
#include "hexcast/api/saving.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/formats/samples/npy.h"
#include "hexcast/tasks/embed/encoder_graph.h"

namespace hexcast {
namespace {

using drivers::TextEncoder;
using OpenMethod = std::function<std::unique_ptr<sessions::Session>(int64_t length)>;

void check_job(const EmbedJob& job) {
  if (!job.prompt.empty() && !job.prompt_name.empty())
    throw UsageError(format("give {} or {}, not both", spelled("prompt"), spelled("prompt_name")));
  if (job.texts.file.empty() && job.texts.texts.empty())
    throw UsageError(format("give the texts with {} or {}", spelled("input_list"), spelled("text")));
}

std::string prompt_of(const EmbedJob& job, const drivers::EncoderSettings& settings) {
  if (job.prompt_name.empty()) return job.prompt.empty() ? settings.default_prompt : job.prompt;
  if (settings.prompts.contains(job.prompt_name)) return settings.prompts.at(job.prompt_name);
  std::vector<std::string> names;
  for (const auto& [name, text] : settings.prompts) names.push_back(name);
  throw UsageError(
      format("the model has no prompt named {}{}", job.prompt_name, names.empty() ? "" : ", only " + join(names, ", ")),
      format("{} takes the prompt's text", spelled("prompt")));
}

/// A job's texts as sequences, ready for any form of the model.
class EncodedTexts {
 public:
  EncodedTexts(TextEncoder encoder, const EmbedJob& job)
      : encoder_(std::move(encoder)), texts_(api::texts_of(job.texts, settings().is_reranker)) {
    const std::string prompt = prompt_of(job, settings());
    summary_ = {.text_count = texts_.size(), .max_length = settings().lengths.back()};
    for (const auto& [query, text] : texts_) {
      const size_t number = sequences_.size();
      sequences_.push_back(settings().is_reranker ? encoder_.encode(prompt + query, text)
                                                  : encoder_.encode(prompt + text));
      if (sequences_.back().is_cut) summary_.cut_texts.push_back(number);
      const int64_t length = encoder_.length_for(sequences_.back());
      numbers_by_length_[length].push_back(number);
      ++summary_.counts_by_length[length];
    }
  }

  const drivers::EncoderSettings& settings() const { return encoder_.settings(); }
  const std::vector<tasks::Text>& texts() const { return texts_; }
  /// It tells where the last run was.
  const EmbedSummary& summary() const { return summary_; }

  Tensor run_in_floats(const tasks::EncoderCheckpoint& checkpoint) {
    Tensor values = run([&](int64_t length) { return sessions::open_graph(encoder_graph(checkpoint, length)); });
    summary_.ran_on += " (float model)";
    return values;
  }

  Tensor run_bundle(const TaskModel& model) {
    const std::unique_ptr<device::Device> device = api::connect(model.device, model.qnn);
    const bool is_compiled = device != nullptr || model.place == "emulator";
    Tensor values = run([&](int64_t length) -> std::unique_ptr<sessions::Session> {
      const std::string method = drivers::method_for_length(length);
      if (is_compiled) return api::open_program(Path(model.name) / "model.pte", model.qnn, device.get(), {method});
      return sessions::open_on_host(api::quantized_method(model.name, method));
    });
    if (!is_compiled) summary_.ran_on += " (quantized model)";
    return values;
  }

 private:
  Tensor run(const OpenMethod& open) {
    Tensor values(DType::F32, {std::ssize(texts_), settings().dimension});
    Progress progress("Running the texts", texts_.size());
    for (const auto& [length, numbers] : numbers_by_length_) {
      const std::unique_ptr<sessions::Session> session = open(length);
      const auto inputs = [&, &own = numbers, size = length](size_t i) {
        return encoder_.inputs_for(sequences_[own[i]], size);
      };
      session->expect(numbers.size(), inputs);
      for (size_t i = 0; i < numbers.size(); ++i) {
        const std::span<float> row = values.mutable_values<float>().subspan(numbers[i] * settings().dimension);
        std::ranges::copy(encoder_.answer_from(session->run(inputs(i)).at(0)), row.begin());
        progress.step();
      }
      summary_.ran_on = session->place();
    }
    return values;
  }

  TextEncoder encoder_;
  std::vector<tasks::Text> texts_;
  std::vector<drivers::Sequence> sequences_;
  std::map<int64_t, std::vector<size_t>> numbers_by_length_;
  EmbedSummary summary_;
};

/// The host engine can afford a graph for each power of two, which wastes less time on padding.
Ints float_lengths(int64_t maximum) {
  Ints lengths;
  for (int64_t length = 16; length < maximum; length *= 2) lengths.push_back(length);
  return joined(lengths, {maximum});
}

}  // namespace

EmbedRunResult embed_run(const EmbedRunOptions& options) {
  const EmbedJob& job = options.job;
  check_job(job);
  const api::NamedModel model(job.model, drivers::kEmbedDescription);
  std::optional<tasks::EncoderCheckpoint> checkpoint;
  if (job.model.place == "float") checkpoint = model.float_model(tasks::open_encoder);
  EncodedTexts texts(model.is_bundle() ? TextEncoder::of_bundle(job.model.name)
                                       : checkpoint->encoder_with(float_lengths(checkpoint->settings.lengths.back())),
                     job);
  const bool is_reranker = texts.settings().is_reranker;
  const char* name = is_reranker ? "scores.npy" : "embeddings.npy";
  std::optional<OutputFolder> folder;
  if (!options.output_folder.empty())
    folder.emplace(options.output_folder, OutputFolder::Results{{name}}, std::vector{job.texts.file});

  Tensor values = checkpoint ? texts.run_in_floats(*checkpoint) : texts.run_bundle(job.model);
  if (is_reranker && texts.settings().dimension == 1) values = values.reshaped({values.size()});
  EmbedRunResult result = {texts.summary(), is_reranker, values};
  if (const size_t count = result.summary.cut_texts.size(); count > 0)
    warn(format("the model saw only the first {} tokens of {}", result.summary.max_length, count_of(count, "text")));
  if (!folder) return result;
  write_file(folder->stage(name), formats::npy_of(values));
  folder->commit();
  result.file = folder->path(name);
  return result;
}

EmbedEvalResult embed_eval(const EmbedEvalOptions& options) {
  check_job(options.job);
  const api::NamedModel model(options.job.model, drivers::kEmbedDescription);
  EncodedTexts texts(TextEncoder::of_bundle(options.job.model.name), options.job);
  const Tensor reference = texts.run_in_floats(model.float_model(tasks::open_encoder, options.float_model));
  const Tensor tested = texts.run_bundle(options.job.model);
  if (texts.settings().is_reranker) return {texts.summary(), compare_scores(reference, tested, texts.texts())};
  return {texts.summary(), tasks::compare_embeddings(reference, tested)};
}

}  // namespace hexcast
