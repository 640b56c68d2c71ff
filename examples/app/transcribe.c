/* Speech recognition: transcribe BUNDLE QNN_FOLDER < AUDIO prints each segment with its times. The audio is mono
 * float32 at 16 kHz, as `ffmpeg -i talk.mp3 -f f32le -ac 1 -ar 16000 -` writes it. */

#include <hexcast/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check(hexcast_status status) {
  if (status == HEXCAST_OK) return;
  fprintf(stderr, "error: %s\n", hexcast_last_error());
  exit(1);
}

int main(int count, char** words) {
  if (count != 3) {
    fprintf(stderr, "usage: transcribe BUNDLE QNN_FOLDER < AUDIO\n");
    return 2;
  }
  float* samples = NULL;
  size_t sample_count = 0;
  for (size_t room = 16000; !feof(stdin); room *= 2) {
    float* larger = realloc(samples, room * sizeof(float));
    if (larger == NULL || ferror(stdin)) exit(1);
    samples = larger;
    sample_count += fread(samples + sample_count, sizeof(float), room - sample_count, stdin);
  }

  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = words[2];
  hexcast_transcriber* transcriber = NULL;
  check(hexcast_transcriber_open(words[1], &options, &transcriber));
  hexcast_speech_options speech = HEXCAST_SPEECH_OPTIONS_INIT;
  speech.timestamps = 1;
  hexcast_transcript transcript = HEXCAST_TRANSCRIPT_INIT;
  check(hexcast_transcriber_run(transcriber, samples, sample_count, &speech, &transcript));
  for (size_t i = 0; i < transcript.segment_count; ++i) {
    const hexcast_segment* segment = &transcript.segments[i];
    printf("%.2f %.2f %s\n", segment->start, segment->end, segment->text);
  }
  hexcast_transcriber_free(transcriber);
  free(samples);
  return 0;
}
