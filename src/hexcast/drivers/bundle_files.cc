#include "hexcast/drivers/bundle_files.h"

namespace hexcast::drivers {

Json read_description(const Path& bundle, std::string_view task, int version) {
  const Path file = bundle / format("{}.json", task);
  std::error_code ignored;
  if (!exists(file, ignored))
    fail("{0}: is not a bundle, as it has no {1}.json; `hexcast {1} build` makes one", bundle.string(), task);
  Json json = read_json(file);
  with_json_context(file.string(), [&] {
    if (const int own = json.at("format_version"); own > version)
      fail("has version {}, and this release reads up to {}; upgrade hexcast", own, version);
  });
  return json;
}

generate::Tokenizer read_tokenizer(const Path& bundle) {
  const Path file = bundle / "tokenizer.json";
  const Bytes content = map_file(file);
  return with_context(file.string(), [&] { return generate::parse_tokenizer_json(content.text()); });
}

}  // namespace hexcast::drivers
