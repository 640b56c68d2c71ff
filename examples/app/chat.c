/* Answers each line of its input: chat BUNDLE [QNN_FOLDER [MAX_TOKENS]] */

#include <hexcast/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int print_token(int32_t token, const char* text, size_t size, void* user) {
  (void)token;
  (void)user;
  fwrite(text, 1, size, stdout);
  fflush(stdout);
  return 0;
}

static void print_warning(const char* text, void* user) {
  (void)user;
  fprintf(stderr, "warning: %s\n", text);
}

int main(int count, char** arguments) {
  if (count < 2) {
    fputs("usage: chat BUNDLE [QNN_FOLDER [MAX_TOKENS]]\n", stderr);
    return 2;
  }
  const int64_t max_tokens = count > 3 ? strtoll(arguments[3], NULL, 10) : 0;
  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = arguments[2];
  options.on_warning = print_warning;
  hexcast_chat_options chat_options = HEXCAST_CHAT_OPTIONS_INIT;
  chat_options.temperature = 0;

  hexcast_chat* chat = NULL;
  hexcast_status status = hexcast_chat_open(arguments[1], &options, &chat_options, &chat);
  static char line[1 << 16];
  while (status == HEXCAST_OK && fgets(line, sizeof line, stdin) != NULL) {
    line[strcspn(line, "\r\n")] = '\0';
    hexcast_answer answer = HEXCAST_ANSWER_INIT;
    status = hexcast_chat_send(chat, line, max_tokens, print_token, NULL, &answer);
    puts("");
    if (status == HEXCAST_OK) fprintf(stderr, "[%lld tokens in %.0f ms]\n", (long long)answer.tokens, answer.decode_ms);
  }
  if (status != HEXCAST_OK) fprintf(stderr, "error: %s\n", hexcast_last_error());
  hexcast_chat_free(chat);
  return status != HEXCAST_OK;
}
