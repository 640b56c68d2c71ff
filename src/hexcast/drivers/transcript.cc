#include "hexcast/drivers/transcript.h"

#include "hexcast/base/json.h"

namespace hexcast::drivers {
namespace {

std::string srt_time(double seconds) {
  const int64_t milliseconds = std::llround(seconds * 1000);
  return format("{:02}:{:02}:{:02},{:03}", milliseconds / 3'600'000, milliseconds / 60'000 % 60,
                milliseconds / 1000 % 60, milliseconds % 1000);
}

}  // namespace

std::string to_json_line(const Transcript& transcript) {
  Json segments = Json::array();
  for (const auto& [start, end, text] : transcript.segments) segments.push_back(Json::array({start, end, text}));
  return json_text(Json::array({transcript.text, transcript.language, segments}), -1);
}

Transcript parse_transcript(std::string_view line) {
  return with_json_context("the device's transcript", [&] {
    const Json json = Json::parse(shallow(line));
    Transcript transcript = {json.at(0), json.at(1)};
    for (const Json& segment : json.at(2)) transcript.segments.push_back({segment.at(0), segment.at(1), segment.at(2)});
    return transcript;
  });
}

std::string to_srt(const Transcript& transcript) {
  std::string srt;
  size_t number = 0;
  // An empty line would end a subtitle, and an arrow may be taken for the next one's times.
  for (const auto& [start, end, text] : transcript.segments)
    srt += format("{}\n{} --> {}\n{}\n\n", ++number, srt_time(start), srt_time(end),
                  replaced(replaced(replaced(text, "\r", " "), "\n", " "), "-->", "→"));
  return srt;
}

}  // namespace hexcast::drivers
