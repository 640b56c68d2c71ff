#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "hexcast/generate/tokenizer/tokenizer.h"

// transformers does not take tokenizer.json as it stands. It picks a class, which may replace the file's steps, and
// adds the tokens that tokenizer_config.json, special_tokens_map.json and added_tokens.json declare. This code follows
// transformers 5.

namespace hexcast::generate {

struct LoadedTokenizer {
  Tokenizer tokenizer;
  /// bos_token, eos_token and so on.
  std::map<std::string, std::string> named_tokens = {};
};

/// `file` is a tokenizer.json or Llama 3's tokenizer.model, and each of the folders may have the other three files.
/// A later folder amends the earlier ones.
LoadedTokenizer load_tokenizer(const Path& file, const std::vector<Path>& settings_folders);

/// Returns the named tokens that the folder's settings declare.
std::map<std::string, std::string> named_tokens_in(const Path& folder);

/// Returns the content of a tokenizer file that gives the same ids without any settings files.
std::string self_contained_tokenizer(const Path& file, const std::vector<Path>& settings_folders);

/// The classes of the BERT family put their own special tokens around a text, whatever the file's post-processor does.
void set_special_tokens_of_class(const std::string& class_name, const nlohmann::ordered_json& settings,
                                 const std::function<size_t(const std::string&)>& id_of, nlohmann::json& stages);

/// Rewrites the steps of a tokenizer.json as transformers' chosen tokenizer class would, and puts that class's default
/// tokens into the settings. Returns the class's name, or nothing if the file's steps stay.
std::string apply_tokenizer_class(const nlohmann::ordered_json& model_config, nlohmann::ordered_json& settings,
                                  nlohmann::json& stages);

/// Returns an empty object if there is no such file.
nlohmann::ordered_json read_json_if_there(const Path& path);

}  // namespace hexcast::generate
