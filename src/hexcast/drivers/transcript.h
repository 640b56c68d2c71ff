#pragma once

#include <string>
#include <vector>

namespace hexcast::drivers {

struct SpeechRequest {
  /// A code such as "en". If it is empty, the checkpoint's default counts, and else the model detects the language.
  std::string language = {};
  /// "transcribe", or "translate" into English. If it is empty, the checkpoint's default counts.
  std::string task = {};
  /// A recording that is longer than one window always gets timestamps.
  bool has_timestamps = false;
};

struct Transcript {
  /// The times are in seconds. Without timestamps, one segment covers the recording.
  struct Segment {
    double start = 0;
    double end = 0;
    std::string text;
  };

  std::string text = {};
  /// It is empty for silence, unless the language was given.
  std::string language = {};
  std::vector<Segment> segments = {};
};

/// These two carry a transcript from hexcast-run to the host, as one line.
std::string to_json_line(const Transcript& transcript);
Transcript parse_transcript(std::string_view line);

/// Subtitles in SubRip's format.
std::string to_srt(const Transcript& transcript);

}  // namespace hexcast::drivers
