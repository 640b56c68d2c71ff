/* Semantic search: search BUNDLE QNN_FOLDER QUERY TEXT... prints each text's score for the query, with an embedding
 * model or with a reranker. */

#include <hexcast/runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void check(hexcast_status status) {
  if (status == HEXCAST_OK) return;
  fprintf(stderr, "error: %s\n", hexcast_last_error());
  exit(1);
}

static double dot(const float* a, const float* b, size_t size) {
  double sum = 0;
  for (size_t i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

int main(int count, char** words) {
  if (count < 5) {
    fprintf(stderr, "usage: search BUNDLE QNN_FOLDER QUERY TEXT...\n");
    return 2;
  }
  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = words[2];
  hexcast_embedder* embedder = NULL;
  check(hexcast_embedder_open(words[1], &options, &embedder));
  const size_t size = hexcast_embedder_dimension(embedder);
  float* query = malloc(2 * size * sizeof(float));
  if (query == NULL) return 1;
  float* values = query + size;

  const int32_t is_reranker = hexcast_embedder_is_reranker(embedder);
  if (!is_reranker)
    check(hexcast_embedder_embed(embedder, hexcast_embedder_prompt(embedder, "query"), words[3], query, size, NULL));
  for (int i = 4; i < count; ++i) {
    int32_t is_cut = 0;
    double score = 0;
    if (is_reranker) {
      check(hexcast_embedder_score(embedder, words[3], words[i], values, size, &is_cut));
      score = values[size - 1];
    } else {
      const char* prompt = hexcast_embedder_prompt(embedder, "document");
      check(hexcast_embedder_embed(embedder, prompt, words[i], values, size, &is_cut));
      score = dot(query, values, size) / sqrt(dot(query, query, size) * dot(values, values, size));
    }
    printf("%.4f %s%s\n", score, words[i], is_cut ? " (cut)" : "");
  }
  free(query);
  hexcast_embedder_free(embedder);
  return 0;
}
