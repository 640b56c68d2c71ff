#include "hexcast/tasks/embed/encoder_checkpoint.h"

#include "hexcast/base/digest.h"
#include "hexcast/generate/tokenizer/settings.h"
#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/tasks/layers.h"
#include "hexcast/tasks/settings.h"

namespace hexcast::tasks {
namespace {

/// "torch.nn.modules.activation.Tanh" becomes "tanh", and the identity becomes an empty string.
std::string activation_of_class(const std::string& path) {
  static const std::map<std::string, std::string> known = {
      {"Identity", ""}, {"Tanh", "tanh"}, {"ReLU", "relu"}, {"GELU", "gelu"}, {"Sigmoid", "sigmoid"}};
  const std::string name = split(path, '.').back();
  if (!path.starts_with("torch.") || !known.contains(name)) fail("hexcast lacks the activation {}", path);
  return known.at(name);
}

std::vector<Pooling> poolings_of(const Json& config) {
  require_usual(config, "include_prompt", true);
  Json modes = config.value("pooling_mode", Json::array());
  if (modes.is_string()) modes = Json::array({modes});
  // Older files have a flag for each mode.
  for (const char* mode :
       {"cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"}) {
    if (!config.contains("pooling_mode") && config.value(format("pooling_mode_{}", mode), false)) modes.push_back(mode);
  }
  static const std::map<std::string, Pooling> known = {{"cls", Pooling::FirstToken},
                                                       {"cls_token", Pooling::FirstToken},
                                                       {"max", Pooling::Max},
                                                       {"max_tokens", Pooling::Max},
                                                       {"mean", Pooling::Mean},
                                                       {"mean_tokens", Pooling::Mean},
                                                       {"mean_sqrt_len_tokens", Pooling::SumOverRootOfLength}};
  std::vector<Pooling> poolings;
  for (const std::string& mode : modes.get<std::vector<std::string>>()) {
    if (!known.contains(mode)) fail("hexcast lacks the pooling mode {}", mode);
    poolings.push_back(known.at(mode));
  }
  return poolings.empty() ? std::vector{Pooling::Mean} : poolings;
}

class EncoderReader {
 public:
  explicit EncoderReader(const Path& folder) : result_{folder}, transformer_folder_(folder) {}

  EncoderCheckpoint run() {
    read_module_list();
    with_file(transformer_folder_ / "config.json", [&](const Json& config) { read_architecture(config); });
    read_tensors();
    with_file(result_.folder / "config_sentence_transformers.json", [&](const Json& own) { read_model_settings(own); });
    for (const auto& [kind, folder] : later_modules_)
      with_file(folder / "config.json",
                [&, &kind = kind, &folder = folder](const Json& config) { read_module(kind, folder, config); });
    finish_pooling();
    read_tokenizer();
    with_file(transformer_settings_file(), [&](const Json& own) { read_transformer_settings(own); });
    result_.hash = digest_.add(result_.tokenizer).text();
    return std::move(result_);
  }

 private:
  /// A missing file counts as one without settings.
  template <class Read>
  void with_file(const Path& file, const Read& read) {
    Json json = generate::read_json_if_there(file);
    with_json_context(file.string(), [&] { read(json); });
    digest_.add(json.dump());
  }

  void read_module_list() {
    const Path file = result_.folder / "modules.json";
    if (exists(file)) {
      const Bytes content = map_file(file);
      with_json_context(file.string(), [&] {
        for (const Json& module : Json::parse(shallow(content.text())))
          add_module(module.at("type"), module.at("path"));
      });
    }
    require_plain_model(transformer_folder_);
  }

  void add_module(const std::string& type, const std::string& name) {
    const std::string kind = split(type, '.').back();
    const bool is_known =
        kind == "Transformer" ? later_modules_.empty() : kind == "Pooling" || kind == "Dense" || kind == "Normalize";
    if (!type.starts_with("sentence_transformers.") || !is_known) fail("hexcast lacks the module {}", type);
    if (name.find('/') != std::string::npos || name == "..") fail("names {}, which is not a folder beside it", name);
    if (kind == "Transformer") {
      transformer_folder_ = result_.folder / name;
    } else {
      later_modules_.emplace_back(kind, result_.folder / name);
    }
  }

  void read_architecture(const Json& config) {
    result_.family = &encoder_family(config.at("model_type"));
    require_usual(config, "position_embedding_type", "absolute");
    require_usual(config, "is_decoder", false);
    require_usual(config, "auto_map");
    result_.width = first_of(config, {"hidden_size", "dim"});
    result_.layer_count = first_of(config, {"num_hidden_layers", "n_layers"});
    result_.head_count = first_of(config, {"num_attention_heads", "n_heads"});
    result_.activation = first_of(config, {"hidden_act", "activation"}, "gelu");
    activation_named(result_.activation);
    result_.epsilon = config.value("layer_norm_eps", 1e-12);
    settings().vocabulary = config.at("vocab_size");
    position_count_ = config.at("max_position_embeddings");
    if (result_.family->has_offset_positions) {
      // MPNet's code does not ask its configuration.
      settings().position_padding = result_.family->has_relative_bias ? 1 : config.value("pad_token_id", 1);
      position_count_ -= *settings().position_padding + 1;
    }
    const std::string architecture = first_of(config, {"architectures"}, Json::array({""})).at(0);
    settings().is_reranker = later_modules_.empty() && architecture.ends_with("ForSequenceClassification");
    score_activation_ = first_of(config.value("sentence_transformers", Json::object()), {"activation_fn"},
                                 first_of(config, {"sbert_ce_default_activation_function"}));
  }

  void read_tensors() {
    const llm::Checkpoint checkpoint = llm::open_hugging_face(transformer_folder_);
    digest_.add(checkpoint.hash());
    const std::string& prefix = result_.family->prefix;
    for (const auto& [stored_name, tensor] : checkpoint.tensors) {
      // Checkpoints from TensorFlow have other names for a norm's parameters.
      std::string name = replaced(replaced(stored_name, "Norm.gamma", "Norm.weight"), "Norm.beta", "Norm.bias");
      if (name.starts_with(prefix)) name.erase(0, prefix.size());
      if (is_float(tensor.dtype())) result_.tensors[name] = tensor.to(DType::F32);
    }
  }

  void read_model_settings(const Json& own) {
    const std::string type = own.value("model_type", "");
    if (!type.empty() && type != "SentenceTransformer" && type != "CrossEncoder")
      fail("hexcast lacks models of the type {}", type);
    for (const Json prompts = first_of(own, {"prompts"}, Json::object()); const auto& [name, text] : prompts.items())
      settings().prompts[name] = text.is_null() ? "" : text;
    if (const Json name = first_of(own, {"default_prompt_name"}); !name.is_null()) {
      if (!settings().prompts.contains(name)) fail("has no prompt {}, which it names as the default", name.dump());
      settings().default_prompt = settings().prompts[name];
    }
    kept_dimension_ = first_of(own, {"truncate_dim"}, kept_dimension_);
    score_activation_ = first_of(own, {"activation_fn"}, score_activation_);
  }

  void read_module(const std::string& kind, const Path& folder, const Json& config) {
    require_usual(config, "module_input_name", "sentence_embedding");
    require_usual(config, "module_output_name", "sentence_embedding");
    if (settings().normalizes || (kind == "Pooling") != result_.poolings.empty())
      fail("hexcast needs the modules in the order Transformer, Pooling, any Dense, and Normalize");
    if (kind == "Normalize") {
      settings().normalizes = true;
      return;
    }
    if (config.empty()) fail("is missing or empty");
    if (kind == "Pooling") {
      result_.poolings = poolings_of(config);
      return;
    }
    require_usual(config, "use_residual", false);
    const std::string module = format("dense_{}", result_.dense_layers.size());
    for (const auto& [name, tensor] : formats::read_safetensors(folder / "model.safetensors")) {
      result_.tensors[replaced(name, "linear", module)] = tensor.to(DType::F32);
      digest_.add(tensor.bytes());
    }
    result_.dense_layers.push_back({module, activation_of_class(config.value("activation_function", "torch.nn.Tanh"))});
  }

  /// A reranker's head is a pooling and two dense layers too. A plain encoder gets mean pooling.
  void finish_pooling() {
    const EncoderFamily& family = *result_.family;
    if (settings().is_reranker) {
      result_.poolings = {Pooling::FirstToken};
      result_.dense_layers = {{family.head_input, family.head_activation}, {family.head_output, ""}};
    }
    if (result_.poolings.empty()) result_.poolings = {Pooling::Mean};
    int64_t size = result_.width * std::ssize(result_.poolings);
    with_json_context(result_.folder.string(), [&] {
      for (const EncoderCheckpoint::Dense& dense : result_.dense_layers)
        size = Layers(result_.tensors).tensor(dense.module + ".weight", {-1, size}).shape()[0];
      settings().dimension = std::min(size, kept_dimension_);
      if (!settings().is_reranker) return;
      const std::string usual = size == 1 ? "sigmoid" : "";
      const std::string activation = score_activation_.is_null() ? usual : activation_of_class(score_activation_);
      if (!activation.empty() && activation != "sigmoid") fail("hexcast lacks {} on a reranker's scores", activation);
      settings().applies_sigmoid = !activation.empty();
    });
  }

  void read_tokenizer() {
    const Path file = transformer_folder_ / "tokenizer.json";
    if (!exists(file))
      fail("{}: has no tokenizer.json; save the tokenizer with transformers' save_pretrained",
           transformer_folder_.string());
    result_.tokenizer = generate::self_contained_tokenizer(file, {transformer_folder_});
    with_file(transformer_folder_ / "tokenizer_config.json", [&](const Json& own) {
      require_usual(own, "truncation_side", "right");
      require_usual(own, "split_special_tokens", false);
      // A tokenizer without a limit states 1e30.
      const double limit = first_of(own, {"model_max_length"}, position_count_);
      settings().lengths = {static_cast<int64_t>(std::clamp<double>(limit, 0, std::max<int64_t>(position_count_, 0)))};
    });
  }

  /// Early releases of sentence-transformers named the file after the family.
  Path transformer_settings_file() const {
    for (const char* family : {"bert", "roberta", "distilbert", "xlm-roberta"}) {
      Path file = transformer_folder_ / format("sentence_{}_config.json", family);
      if (exists(file)) return file;
    }
    return transformer_folder_ / "sentence_bert_config.json";
  }

  void read_transformer_settings(const Json& own) {
    require_usual(own, "transformer_task", settings().is_reranker ? "sequence-classification" : "feature-extraction");
    for (const char* key : {"processing_kwargs", "query_length", "document_length", "query_expansion", "model_args",
                            "tokenizer_args", "config_args"})
      require_usual(own, key);
    settings().lowercases = own.value("do_lower_case", false);
    int64_t& length = settings().lengths.front();
    length = std::min(first_of(own, {"max_seq_length"}, length).get<int64_t>(), position_count_);
    // RoBERTa's template has no second type, and its table only one row.
    const auto types = result_.tensors.find("embeddings.token_type_embeddings.weight");
    settings().has_type_ids = settings().is_reranker && types != result_.tensors.end() &&
                              types->second.size() > result_.width && !result_.family->has_offset_positions;
  }

  drivers::EncoderSettings& settings() { return result_.settings; }

  EncoderCheckpoint result_;
  Path transformer_folder_;
  /// The kind and the folder of each module after the transformer.
  std::vector<std::pair<std::string, Path>> later_modules_;
  int64_t position_count_ = 0;
  int64_t kept_dimension_ = std::numeric_limits<int64_t>::max();
  Json score_activation_;
  Digest digest_;
};

}  // namespace

drivers::TextEncoder EncoderCheckpoint::encoder_with(const Ints& lengths) const {
  drivers::EncoderSettings own = settings;
  own.lengths = lengths;
  return with_context(folder.string(),
                      [&] { return drivers::TextEncoder(own, generate::parse_tokenizer_json(tokenizer)); });
}

EncoderCheckpoint open_encoder(const std::string& model) { return EncoderReader(llm::find_model_folder(model)).run(); }

}  // namespace hexcast::tasks
