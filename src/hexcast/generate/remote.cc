#include "hexcast/generate/remote.h"

#include "hexcast/base/json.h"

namespace hexcast::generate {

std::string request_line(const Request& request) {
  const Prompt& prompt = request.prompt;
  Json images = Json::array();
  for (const Image& image : prompt.images) images.push_back({image.first_token, image.token_count});
  return Json({{"tokens", prompt.tokens},
               {"images", images},
               {"sink", prompt.sink_tokens},
               {"needed", prompt.needed_tokens},
               {"most", request.most_new_tokens}})
      .dump();
}

Request parse_request(const std::string& line) {
  return with_json_context("the request", [&]() -> Request {
    const Json json = Json::parse(shallow(line));
    Request request = {{json.at("tokens"), json.at("sink"), json.at("needed")}, json.at("most")};
    for (const Json& image : json.at("images")) request.prompt.images.push_back({image.at(0), image.at(1)});
    return request;
  });
}

std::string image_file_name(const Image& image) { return format("image_{}.raw", image.first_token); }

std::string summary_line(const Continuation& answer) {
  const Json json = {{"cut", answer.is_cut},
                     {"steps", answer.steps},
                     {"draft_steps", answer.draft_steps},
                     {"evicted", answer.evicted_tokens},
                     {"timings", answer.timings.to_json()}};
  return std::string(kSummaryLine) + json.dump();
}

Continuation parse_summary(const std::string& line) {
  return with_json_context("the runner's summary", [&]() -> Continuation {
    const Json json = Json::parse(shallow(std::string_view(line).substr(kSummaryLine.size())));
    return {.is_cut = json.at("cut"),
            .steps = json.at("steps"),
            .draft_steps = json.at("draft_steps"),
            .evicted_tokens = json.at("evicted"),
            .timings = Timings::from_json(json.at("timings"))};
  });
}

}  // namespace hexcast::generate
