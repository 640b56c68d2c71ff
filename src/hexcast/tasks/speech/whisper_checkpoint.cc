#include "hexcast/tasks/speech/whisper_checkpoint.h"

#include "hexcast/base/digest.h"
#include "hexcast/drivers/log_mel.h"
#include "hexcast/generate/tokenizer/settings.h"
#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/tasks/layers.h"
#include "hexcast/tasks/settings.h"
#include "hexcast/tasks/speech/languages.h"

namespace hexcast::tasks {
namespace {

void read_whisper_config(const Json& config, WhisperCheckpoint& model) {
  if (config.at("model_type") != "whisper")
    fail("has the model_type {}, but speech recognition needs whisper", config["model_type"].get<std::string>());
  model.width = config.at("d_model");
  model.mel_bins = config.at("num_mel_bins");
  model.vocabulary = config.at("vocab_size");
  model.encoder = {config.at("encoder_layers"), config.at("encoder_attention_heads"),
                   config.at("max_source_positions")};
  model.decoder = {config.at("decoder_layers"), config.at("decoder_attention_heads"),
                   config.at("max_target_positions")};
  if (std::min({model.width, model.mel_bins, model.encoder.position_count, model.decoder.layer_count,
                model.decoder.head_count}) < 1 ||
      model.decoder.position_count < 8)
    fail("one of its sizes is too small");
  model.activation = config.value("activation_function", "gelu");
  activation_named(model.activation);
}

void check_feature_settings(const Json& file, const WhisperCheckpoint& model) {
  const Json features = file.value("feature_extractor", file);
  require_usual(features, "sampling_rate", drivers::kSampleRate);
  require_usual(features, "hop_length", drivers::kHopLength);
  require_usual(features, "n_fft", 400);
  require_usual(features, "dither", 0);
  require_usual(features, "do_normalize", false);
  require_usual(features, "feature_size", model.mel_bins);
}

/// A list of positions and tokens is the older way to choose the language and the task.
void read_forced_ids(const Json& forced, drivers::WhisperSettings& settings) {
  for (const Json& entry : forced) {
    const Json& token = entry.at(1);
    const auto is_it = [&](const auto& named) { return token == named.second; };
    if (const auto found = std::ranges::find_if(settings.languages, is_it); found != settings.languages.end()) {
      settings.language = found->first;
    } else if (const auto task = std::ranges::find_if(settings.tasks, is_it); task != settings.tasks.end()) {
      settings.task = task->first;
    } else if (!token.is_null() && token != settings.no_timestamps_token) {
      fail("hexcast lacks forced_decoder_ids with the token {}", token.dump());
    }
  }
}

drivers::WhisperSettings read_generation_config(const Json& own, const Json& config, const WhisperCheckpoint& model) {
  if (!own.contains("no_timestamps_token_id") || (own.value("is_multilingual", false) && !own.contains("lang_to_id")))
    fail("is missing, or is too old to name Whisper's special tokens; copy that of the base model here");
  require_usual(own, "repetition_penalty", 1);
  require_usual(own, "no_repeat_ngram_size", 0);
  require_usual(own, "condition_on_prev_tokens", false);
  require_usual(own, "min_length", 0);
  for (const char* key : {"bad_words_ids", "sequence_bias", "min_new_tokens"}) require_usual(own, key);
  const Json& end = own.at("eos_token_id");
  drivers::WhisperSettings settings = {
      .start_token = own.at("decoder_start_token_id"),
      .end_token = end.is_array() && end.size() == 1 ? end[0] : end,
      .no_timestamps_token = own["no_timestamps_token_id"],
      .suppressed = first_of(own, {"suppress_tokens"}, Json::array()),
      .suppressed_at_start = first_of(own, {"begin_suppress_tokens"}, Json::array()),
      .tasks = first_of(own, {"task_to_id"}, Json::object()),
      .language = language_code(first_of(own, {"language"}, "")),
      .task = first_of(own, {"task"}, ""),
      .has_timestamps = first_of(own, {"return_timestamps"}, false),
      .latest_first_timestamp = first_of(own, {"max_initial_timestamp_index"}, model.vocabulary),
      .most_new_tokens = first_of(own, {"max_new_tokens", "max_length"}, model.decoder.position_count)};
  for (const Json named = first_of(own, {"lang_to_id"}, Json::object()); const auto& [name, token] : named.items())
    settings.languages[language_code(name)] = token;
  if (settings.language.empty() && settings.task.empty()) {
    const Json older = first_of(config, {"forced_decoder_ids"}, Json::array());
    read_forced_ids(first_of(own, {"forced_decoder_ids"}, older), settings);
  }
  // transformers ignores a suppressed token that the model lacks.
  for (generate::Tokens* tokens : {&settings.suppressed, &settings.suppressed_at_start})
    std::erase_if(*tokens, [&](generate::Token token) { return token < 0 || token >= model.vocabulary; });
  settings.check(model.vocabulary);
  return settings;
}

/// Many fine-tunes have only vocab.json and merges.txt, and decoding needs only the first.
std::string tokenizer_in(const Path& folder) {
  const bool is_whole = exists(folder / "tokenizer.json");
  if (!is_whole && !exists(folder / "vocab.json"))
    fail("{}: has neither tokenizer.json nor vocab.json; save the model's processor there", folder.string());
  const Path file = folder / (is_whole ? "tokenizer.json" : "vocab.json");
  const Bytes content = map_file(file);
  return with_json_context(file.string(), [&] {
    nlohmann::json stages = nlohmann::json::parse(shallow(content.text()));
    if (!is_whole) {
      stages = {{"model", {{"type", "BPE"}, {"vocab", stages}, {"merges", nlohmann::json::array()}}},
                {"pre_tokenizer", {{"type", "ByteLevel"}}}};
    }
    return stages.dump();
  });
}

}  // namespace

WhisperCheckpoint open_whisper(const std::string& name) {
  WhisperCheckpoint model = {llm::find_model_folder(name)};
  const auto with_settings = [&](const char* file, const auto& read) {
    const Json json = generate::read_json_if_there(model.folder / file);
    with_json_context((model.folder / file).string(), [&] { read(json); });
  };
  require_plain_model(model.folder);
  const Json config = read_json(model.folder / "config.json");
  with_json_context((model.folder / "config.json").string(), [&] { read_whisper_config(config, model); });
  for (const char* file : {"preprocessor_config.json", "processor_config.json"})
    with_settings(file, [&](const Json& json) { check_feature_settings(json, model); });
  with_settings("generation_config.json",
                [&](const Json& json) { model.settings = read_generation_config(json, config, model); });
  model.tokenizer = tokenizer_in(model.folder);

  const llm::Checkpoint stored = llm::open_hugging_face(model.folder);
  for (const auto& [tensor_name, tensor] : stored.tensors) model.tensors[tensor_name] = tensor.to(DType::F32);
  const bool is_tied = config.value("tie_word_embeddings", true) && !model.tensors.contains("proj_out.weight");
  const char* head = is_tied ? "decoder.embed_tokens.weight" : "proj_out.weight";
  model.tensors["proj_out.weight"] = with_context(model.folder.string(), [&] {
    return centred_head(Layers(model.tensors).tensor(head, {model.vocabulary, model.width}));
  });
  model.hash =
      Digest().add(stored.hash(), config.dump(), describe_settings(model.settings).dump(), model.tokenizer).text();
  return model;
}

}  // namespace hexcast::tasks
