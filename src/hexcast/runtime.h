/* hexcast's runtime for apps. It runs a .pte on the Hexagon NPU, and with a bundle it chats, embeds or transcribes.
 * Link libhexcast_runtime.so. On a machine without an NPU, it runs on Qualcomm's x86 emulator.
 *
 * Errors. A function that can fail returns a status, and never throws or aborts. hexcast_last_error() tells why it
 * failed. The handle, such as a model or a chat, stays usable, and must still be freed.
 *
 * Threads. Each handle is independent of all others, so different threads may use different ones at the
 * same time. One of them may pass from thread to thread, but takes one call at a time: a call that overlaps another,
 * as from a callback, returns HEXCAST_BUSY. Only the functions that cancel and the functions that take a const handle
 * may overlap other calls. No call may overlap or follow the one that frees it. Callbacks run on the calling thread,
 * and must return normally.
 *
 * Texts are UTF-8, and end in a null byte. */

#ifndef HEXCAST_RUNTIME_H
#define HEXCAST_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum hexcast_status {
  HEXCAST_OK = 0,
  /* A pointer is null, a name is unknown, a value is out of range, or a buffer has the wrong size. */
  HEXCAST_INVALID_ARGUMENT = 1,
  /* A file is missing or damaged, or Qualcomm's libraries cannot load it. */
  HEXCAST_LOAD_FAILED = 2,
  /* The model could not compute its result, or a message does not fit the context. */
  HEXCAST_RUN_FAILED = 3,
  HEXCAST_OUT_OF_MEMORY = 4,
  HEXCAST_BUSY = 5,
  HEXCAST_CANCELLED = 6
} hexcast_status;

/* Returns the release, as in "1.2.3". */
const char* hexcast_version(void);

/* Returns the message of this thread's last failed call. It is valid until the thread's next failure. */
const char* hexcast_last_error(void);

/* A mode trades the NPU's speed against its power. The numbers are ExecuTorch's. */
enum {
  HEXCAST_MODE_OF_FILE = -1,
  HEXCAST_MODE_NO_VOTE = 0,
  HEXCAST_MODE_BURST = 2,
  HEXCAST_MODE_HIGH = 3,
  HEXCAST_MODE_POWER_SAVER = 4,
  HEXCAST_MODE_BALANCED = 8
};

/* Start each struct that has a `struct_size` from its _INIT value, so that later releases can add fields. */
typedef struct hexcast_options {
  size_t struct_size;
  /* The folder of libQnnHtp.so and libQnnSystem.so. If it is null, the dynamic loader's path is searched. */
  const char* qnn_libraries;
  /* A model holds this vote while it is loaded, and any other handle only while it works. */
  int32_t performance_mode;
  /* This may be null. `user` is passed on to it. */
  void (*on_warning)(const char* text, void* user);
  void* user;
} hexcast_options;

#define HEXCAST_OPTIONS_INIT {sizeof(hexcast_options), NULL, HEXCAST_MODE_OF_FILE, NULL, NULL}

/* ---- Models ---- */

typedef struct hexcast_model hexcast_model;

typedef enum hexcast_dtype {
  HEXCAST_BOOL = 0,
  HEXCAST_UINT8 = 1,
  HEXCAST_INT8 = 2,
  HEXCAST_UINT16 = 3,
  HEXCAST_INT16 = 4,
  HEXCAST_INT32 = 5,
  HEXCAST_INT64 = 6,
  HEXCAST_FLOAT16 = 7,
  HEXCAST_BFLOAT16 = 8,
  HEXCAST_FLOAT32 = 9,
  HEXCAST_FLOAT64 = 10
} hexcast_dtype;

/* An input or an output of a method: a dense tensor in row-major order. */
typedef struct hexcast_port {
  /* An input has its name in the PyTorch model. Outputs are output_0, output_1 and so on, with a further underscore if
   * an input has that name. */
  const char* name;
  hexcast_dtype dtype;
  size_t rank;
  const int64_t* shape;
  size_t byte_size;
  /* real = (integer - zero_point) * scale. The scale is 0 for a port that is not quantized. */
  float scale;
  int32_t zero_point;
} hexcast_port;

typedef struct hexcast_method {
  const char* name;
  size_t input_count;
  const hexcast_port* inputs;
  size_t output_count;
  const hexcast_port* outputs;
} hexcast_method;

/* Loads all methods of a .pte. `options` may be null. On failure, *model is null. */
hexcast_status hexcast_model_load(const char* path, const hexcast_options* options, hexcast_model** model);

/* Does the same for a .pte in memory, which is not needed once this returns. */
hexcast_status hexcast_model_load_memory(const void* data, size_t size, const hexcast_options* options,
                                         hexcast_model** model);

/* Frees the model, its buffers and all that it holds on the NPU. Null is allowed. */
void hexcast_model_free(hexcast_model* model);

/* The descriptions are valid until the model is freed. For an index past the end, the result is null. */
size_t hexcast_model_method_count(const hexcast_model* model);
const hexcast_method* hexcast_model_method(const hexcast_model* model, size_t index);

/* In the functions below, a null `method` stands for forward, or for the first method if there is no forward. */

/* Returns null if the model has no such method. */
const hexcast_method* hexcast_model_find_method(const hexcast_model* model, const char* method);

/* Makes later runs read an input from your buffer, or write an output into it. The size must be the port's, and the
 * address a multiple of the element's size. The buffer must stay valid until you bind another or free the model, and
 * an output's buffer must not overlap another port's. */
hexcast_status hexcast_model_bind(hexcast_model* model, const char* method, const char* port, void* data, size_t size);

/* Returns the port's buffer. Unless you bound one, it is the model's own, which starts as zeros and is valid until you
 * bind another or free the model. The NPU shares that memory, so it saves a copy at each run. */
hexcast_status hexcast_model_buffer(hexcast_model* model, const char* method, const char* port, void** data);

/* Runs a method on its ports' buffers. You must have bound or asked for the buffer of each input. */
hexcast_status hexcast_model_run(hexcast_model* model, const char* method);

/* A model may have buffers that change at each run, such as a recurrent state. This gives them their first values. */
hexcast_status hexcast_model_reset(hexcast_model* model);

/* Changes the vote, as when the app goes to the background. */
hexcast_status hexcast_model_set_performance_mode(hexcast_model* model, int32_t mode);

/* ---- Text generation ---- */

typedef struct hexcast_chat hexcast_chat;

typedef struct hexcast_chat_options {
  size_t struct_size;
  /* This may be null. */
  const char* system_prompt;
  /* 0 always takes the likeliest token. */
  double temperature;
  /* Tokens are sampled from the fewest whose probabilities add up to this. */
  double top_p;
  /* With a negative seed, each chat differs. */
  int64_t seed;
  /* If this is not 0, n-grams of the text guess the next tokens, and one step verifies the guesses. */
  int32_t speculate;
  /* The bundle of a smaller model with the same tokenizer, which guesses tokens too. This may be null. */
  const char* draft_bundle;
  /* If this is not 0, messages are continued as they are, without the chat template. */
  int32_t raw;
  /* If this is not 0, an answer goes on past its stop token. */
  int32_t ignore_eos;
} hexcast_chat_options;

#define HEXCAST_CHAT_OPTIONS_INIT {sizeof(hexcast_chat_options), NULL, 0.8, 0.9, -1, 0, NULL, 0, 0}

typedef struct hexcast_answer {
  size_t struct_size;
  /* The whole text. It is valid until the chat's next call. */
  const char* text;
  size_t text_size;
  /* The answer's tokens, with its stop token, and the calls of the model that gave them. */
  int64_t tokens;
  int64_t steps;
  /* The prompt's tokens that were not in the KV cache yet. */
  int64_t prompt_tokens;
  /* How many tokens of the chat the model no longer sees. */
  int64_t evicted_tokens;
  /* This is 1 if the answer reached its limit before a stop token. */
  int32_t is_cut;
  double prefill_ms;
  double decode_ms;
} hexcast_answer;

#define HEXCAST_ANSWER_INIT {sizeof(hexcast_answer), NULL, 0, 0, 0, 0, 0, 0, 0, 0}

/* Receives each token but the stop token, with the whole characters that it completes. That text may be empty. If an
 * answer ends within a character, a last call has the token -1. Return 0 to go on, or anything else to cancel. */
typedef int (*hexcast_token_callback)(int32_t token, const char* text, size_t text_size, void* user);

/* Loads a bundle, which is the folder that `hexcast llm build` writes. `options` and `chat_options` may be null. On
 * failure, *chat is null. */
hexcast_status hexcast_chat_open(const char* bundle, const hexcast_options* options,
                                 const hexcast_chat_options* chat_options, hexcast_chat** chat);

/* Null is allowed. */
void hexcast_chat_free(hexcast_chat* chat);

/* Adds the user's message, and answers it. Earlier turns stay in the KV cache, and the oldest are evicted once the
 * context is full. `max_tokens` limits the answer alone, and may exceed the context. With 0, the system prompt, the
 * message and its answer together may fill one context. `on_token` and `answer` may be null.
 *
 * If the answer is cancelled, the status is HEXCAST_CANCELLED, and `answer` has what was written. The chat keeps that
 * turn, unless no token was written yet. After any other failure, the chat is as it was before. */
hexcast_status hexcast_chat_send(hexcast_chat* chat, const char* message, int64_t max_tokens,
                                 hexcast_token_callback on_token, void* user, hexcast_answer* answer);

/* Adds an image to the next message, for a model such as SmolVLM. `rgb` has the rows from top to bottom, with 3 bytes
 * for each pixel and no padding. It is not needed once this returns. A failed hexcast_chat_send drops its images. A
 * draft model is not asked in a chat that has an image. */
hexcast_status hexcast_chat_attach_image(hexcast_chat* chat, const uint8_t* rgb, int64_t width, int64_t height);

/* Ends the running hexcast_chat_send after the model's current step. Any thread may call this. It does nothing if no
 * answer is being written. */
void hexcast_chat_cancel(hexcast_chat* chat);

/* Adds an earlier message without answering it, as from a saved chat. The role is "user" or "assistant". */
hexcast_status hexcast_chat_add(hexcast_chat* chat, const char* role, const char* text);

/* Starts a new chat with the loaded model. The system prompt may be null. */
hexcast_status hexcast_chat_reset(hexcast_chat* chat, const char* system_prompt);

/* ---- Embeddings and reranking ---- */

typedef struct hexcast_embedder hexcast_embedder;

/* Loads the folder that `hexcast embed build` writes. `options` may be null. On failure, *embedder is null. */
hexcast_status hexcast_embedder_open(const char* bundle, const hexcast_options* options, hexcast_embedder** embedder);

/* Null is allowed. */
void hexcast_embedder_free(hexcast_embedder* embedder);

/* Returns 1 for a reranker, and 0 for an embedding model. */
int32_t hexcast_embedder_is_reranker(const hexcast_embedder* embedder);

/* The number of values in an embedding, or a reranker's number of scores, which is usually 1. */
size_t hexcast_embedder_dimension(const hexcast_embedder* embedder);

/* Returns the text of one of the checkpoint's prompts, such as "query", or null if it has none of that name. */
const char* hexcast_embedder_prompt(const hexcast_embedder* embedder, const char* name);

/* Writes a text's embedding into `values`, whose `count` must be the dimension. `prompt` goes before the text; null
 * stands for the checkpoint's default. *is_cut becomes 1 if the text was cut to the maximum length, and may be null. */
hexcast_status hexcast_embedder_embed(hexcast_embedder* embedder, const char* prompt, const char* text, float* values,
                                      size_t count, int32_t* is_cut);

/* Does the same for a reranker, whose values say how well the passage answers the query. Higher is better. */
hexcast_status hexcast_embedder_score(hexcast_embedder* embedder, const char* query, const char* passage, float* values,
                                      size_t count, int32_t* is_cut);

/* ---- Speech recognition ---- */

typedef struct hexcast_transcriber hexcast_transcriber;

typedef struct hexcast_speech_options {
  size_t struct_size;
  /* A code such as "de". Null stands for the checkpoint's language; if it has none, the model detects it. */
  const char* language;
  /* "transcribe", or "translate" into English. Null stands for the checkpoint's task. */
  const char* task;
  /* If this is 0, a recording of at most 30 seconds gives one segment. */
  int32_t timestamps;
} hexcast_speech_options;

#define HEXCAST_SPEECH_OPTIONS_INIT {sizeof(hexcast_speech_options), NULL, NULL, 0}

/* The times are in seconds. */
typedef struct hexcast_segment {
  double start;
  double end;
  const char* text;
} hexcast_segment;

/* All that it points to is valid until the transcriber's next call. Silence gives an empty text, and no segment. */
typedef struct hexcast_transcript {
  size_t struct_size;
  const char* text;
  const char* language;
  size_t segment_count;
  const hexcast_segment* segments;
} hexcast_transcript;

#define HEXCAST_TRANSCRIPT_INIT {sizeof(hexcast_transcript), NULL, NULL, 0, NULL}

/* Loads the folder that `hexcast speech build` writes. `options` may be null. On failure, *transcriber is null. */
hexcast_status hexcast_transcriber_open(const char* bundle, const hexcast_options* options,
                                        hexcast_transcriber** transcriber);

/* Null is allowed. */
void hexcast_transcriber_free(hexcast_transcriber* transcriber);

/* Transcribes a recording of any length. Its samples are mono, at 16 kHz, and from -1 to 1. `options` may be null. */
hexcast_status hexcast_transcriber_run(hexcast_transcriber* transcriber, const float* samples, size_t count,
                                       const hexcast_speech_options* options, hexcast_transcript* transcript);

/* Ends the running hexcast_transcriber_run with HEXCAST_CANCELLED. Any thread may call this. */
void hexcast_transcriber_cancel(hexcast_transcriber* transcriber);

#ifdef __cplusplus
}
#endif

#endif
