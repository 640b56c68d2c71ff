/* Classifies an image: classify MODEL.pte IMAGE [QNN_FOLDER]
 *
 * The image is a binary PGM or PPM file of the model's size. The model takes [1, channels, height, width]: floats from
 * 0 to 1, or the pixels themselves if it was built with --input_uint8. */

#include <hexcast/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static long read_number(FILE* file) {
  char word[16] = "";
  while (fscanf(file, " %15s", word) == 1 && word[0] == '#') {
    for (int byte = 0; byte != '\n' && byte != EOF;) byte = fgetc(file);
  }
  return strtol(word, NULL, 10);
}

/* Returns whether the header suits the input. The file then stands at the first pixel. */
static int read_header(FILE* file, const hexcast_port* input) {
  const int kind = fgetc(file) == 'P' ? fgetc(file) : 0;
  const int channels = kind == '6' ? 3 : 1;
  return (kind == '5' || kind == '6') && input->shape[1] == channels && read_number(file) == input->shape[3] &&
         read_number(file) == input->shape[2] && read_number(file) == 255 && fgetc(file) != EOF;
}

/* The file has each pixel's channels side by side, and the model has one plane for each channel. */
static int read_pixels(FILE* file, const hexcast_port* input, void* planes) {
  const int64_t area = input->shape[2] * input->shape[3];
  for (int64_t pixel = 0; pixel < area; ++pixel) {
    for (int64_t channel = 0; channel < input->shape[1]; ++channel) {
      const int value = fgetc(file);
      if (value == EOF) return 0;
      if (input->dtype == HEXCAST_UINT8) {
        ((uint8_t*)planes)[channel * area + pixel] = (uint8_t)value;
      } else {
        ((float*)planes)[channel * area + pixel] = (float)value / 255;
      }
    }
  }
  return 1;
}

static int read_image(const char* path, const hexcast_port* input, void* planes) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) return 0;
  const int is_read = read_header(file, input) && read_pixels(file, input, planes);
  fclose(file);
  return is_read;
}

static int is_classifier(const hexcast_method* method) {
  if (method->input_count != 1 || method->output_count == 0) return 0;
  const hexcast_port* input = &method->inputs[0];
  const int takes_pixels = input->dtype == HEXCAST_FLOAT32 || (input->dtype == HEXCAST_UINT8 && input->scale == 0);
  return takes_pixels && input->rank == 4 && input->shape[0] == 1 && method->outputs[0].dtype == HEXCAST_FLOAT32;
}

/* Returns null, or else what went wrong. */
static const char* classify(hexcast_model* model, const char* image) {
  const hexcast_method* method = hexcast_model_find_method(model, NULL);
  if (!is_classifier(method)) return "the model does not take one image and return scores as floats";

  /* The NPU shares the model's own buffers, so nothing is copied. */
  void* planes = NULL;
  void* output = NULL;
  if (hexcast_model_buffer(model, NULL, method->inputs[0].name, &planes) != HEXCAST_OK ||
      hexcast_model_buffer(model, NULL, method->outputs[0].name, &output) != HEXCAST_OK) {
    return hexcast_last_error();
  }
  if (!read_image(image, &method->inputs[0], planes))
    return "the image is no binary PGM or PPM file of the model's size";
  if (hexcast_model_run(model, NULL) != HEXCAST_OK) return hexcast_last_error();

  const float* scores = output;
  size_t best = 0;
  for (size_t i = 1; i < method->outputs[0].byte_size / sizeof(float); ++i) {
    if (scores[i] > scores[best]) best = i;
  }
  printf("class %zu, with a score of %g\n", best, scores[best]);
  return NULL;
}

int main(int count, char** arguments) {
  if (count < 3) {
    fputs("usage: classify MODEL.pte IMAGE [QNN_FOLDER]\n", stderr);
    return 2;
  }
  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = arguments[3];
  hexcast_model* model = NULL;
  const int is_loaded = hexcast_model_load(arguments[1], &options, &model) == HEXCAST_OK;
  const char* error = is_loaded ? classify(model, arguments[2]) : hexcast_last_error();
  if (error != NULL) fprintf(stderr, "error: %s\n", error);
  hexcast_model_free(model);
  return error != NULL;
}
