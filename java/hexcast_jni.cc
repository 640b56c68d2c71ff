// The native methods of hexcast.Native. Each only converts its arguments, and calls the C interface.

#include <jni.h>

#include <cstring>
#include <optional>
#include <string>

#include "hexcast/runtime.h"

namespace {

/// A Java byte array, which may be null, as a C string.
class Text {
 public:
  Text(JNIEnv* java, jbyteArray bytes) {
    if (bytes == nullptr) return;
    text_.emplace(java->GetArrayLength(bytes), '\0');
    java->GetByteArrayRegion(bytes, 0, static_cast<jsize>(text_->size()), reinterpret_cast<jbyte*>(text_->data()));
  }

  const char* get() const { return text_ ? text_->c_str() : nullptr; }

 private:
  std::optional<std::string> text_;
};

/// Returns null, with an exception pending, if Java has no memory.
jbyteArray bytes_of(JNIEnv* java, const char* text, size_t size) {
  jbyteArray bytes = java->NewByteArray(static_cast<jsize>(size));
  if (bytes != nullptr)
    java->SetByteArrayRegion(bytes, 0, static_cast<jsize>(size), reinterpret_cast<const jbyte*>(text));
  return bytes;
}

jbyteArray bytes_of(JNIEnv* java, const char* text) { return bytes_of(java, text, std::strlen(text)); }

bool has_exception(JNIEnv* java) { return java->ExceptionCheck() == JNI_TRUE; }

template <class... Args>
jobject new_object(JNIEnv* java, const char* name, const char* signature, Args... arguments) {
  jclass type = has_exception(java) ? nullptr : java->FindClass(name);
  jmethodID constructor = type != nullptr ? java->GetMethodID(type, "<init>", signature) : nullptr;
  return constructor != nullptr ? java->NewObject(type, constructor, arguments...) : nullptr;
}

void throw_unless_ok(JNIEnv* java, hexcast_status status) {
  if (status == HEXCAST_OK) return;
  jobject error = new_object(java, "hexcast/HexcastException", "(I[B)V", static_cast<jint>(status),
                             bytes_of(java, hexcast_last_error()));
  if (error != nullptr) java->Throw(static_cast<jthrowable>(error));
}

/// A warning comes on the thread of a native method, which is therefore attached to the VM.
void log_warning(const char* text, void* machine) {
  JNIEnv* java = nullptr;
  static_cast<JavaVM*>(machine)->GetEnv(reinterpret_cast<void**>(&java), JNI_VERSION_1_6);
  if (has_exception(java)) return;
  jclass type = java->FindClass("hexcast/Native");
  jmethodID warn = type != nullptr ? java->GetStaticMethodID(type, "warn", "([B)V") : nullptr;
  jbyteArray bytes = warn != nullptr ? bytes_of(java, text) : nullptr;
  if (bytes != nullptr) java->CallStaticVoidMethod(type, warn, bytes);
  java->ExceptionClear();
}

hexcast_options options_of(JNIEnv* java, const Text& libraries, jint mode) {
  JavaVM* machine = nullptr;
  java->GetJavaVM(&machine);
  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = libraries.get();
  options.performance_mode = mode;
  options.on_warning = log_warning;
  options.user = machine;
  return options;
}

// NOLINTBEGIN(performance-no-int-to-ptr): Java keeps a pointer in a long.
hexcast_model* model_of(jlong handle) { return reinterpret_cast<hexcast_model*>(handle); }
hexcast_chat* chat_of(jlong handle) { return reinterpret_cast<hexcast_chat*>(handle); }
// NOLINTEND(performance-no-int-to-ptr)

struct Sink {
  JNIEnv* java;
  jobject object;
  jmethodID accept;
};

/// An exception in Java cancels the answer, and is thrown on once `send` returns.
int pass_token(int32_t, const char* text, size_t size, void* user) {
  const Sink& sink = *static_cast<const Sink*>(user);
  jbyteArray bytes = has_exception(sink.java) ? nullptr : bytes_of(sink.java, text, size);
  if (bytes == nullptr) return 1;
  const jboolean goes_on = sink.java->CallBooleanMethod(sink.object, sink.accept, bytes);
  sink.java->DeleteLocalRef(bytes);
  return has_exception(sink.java) || goes_on == JNI_FALSE ? 1 : 0;
}

}  // namespace

extern "C" {

JNIEXPORT jlong Java_hexcast_Native_loadModel(JNIEnv* java, jclass, jbyteArray path, jbyteArray libraries, jint mode) {
  const Text folder(java, libraries);
  const hexcast_options options = options_of(java, folder, mode);
  hexcast_model* model = nullptr;
  throw_unless_ok(java, hexcast_model_load(Text(java, path).get(), &options, &model));
  return reinterpret_cast<jlong>(model);
}

JNIEXPORT jlong Java_hexcast_Native_loadModelFromMemory(JNIEnv* java, jclass, jobject file, jbyteArray libraries,
                                                        jint mode) {
  const Text folder(java, libraries);
  const hexcast_options options = options_of(java, folder, mode);
  hexcast_model* model = nullptr;
  throw_unless_ok(java, hexcast_model_load_memory(java->GetDirectBufferAddress(file),
                                                  java->GetDirectBufferCapacity(file), &options, &model));
  return reinterpret_cast<jlong>(model);
}

JNIEXPORT void Java_hexcast_Native_freeModel(JNIEnv*, jclass, jlong model) { hexcast_model_free(model_of(model)); }

JNIEXPORT jbyteArray Java_hexcast_Native_methodName(JNIEnv* java, jclass, jlong model, jint index) {
  const hexcast_method* method = hexcast_model_method(model_of(model), index);
  return method != nullptr ? bytes_of(java, method->name) : nullptr;
}

JNIEXPORT jobject Java_hexcast_Native_port(JNIEnv* java, jclass, jlong model, jint method_index, jboolean is_output,
                                           jint index) {
  const hexcast_method& method = *hexcast_model_method(model_of(model), method_index);
  if (static_cast<size_t>(index) >= (is_output == JNI_TRUE ? method.output_count : method.input_count)) return nullptr;
  const hexcast_port& port = (is_output == JNI_TRUE ? method.outputs : method.inputs)[index];
  jlongArray shape = java->NewLongArray(static_cast<jsize>(port.rank));
  if (shape == nullptr) return nullptr;
  java->SetLongArrayRegion(shape, 0, static_cast<jsize>(port.rank), reinterpret_cast<const jlong*>(port.shape));
  return new_object(java, "hexcast/Port", "([BI[JJFI)V", bytes_of(java, port.name), static_cast<jint>(port.dtype),
                    shape, static_cast<jlong>(port.byte_size), port.scale, port.zero_point);
}

JNIEXPORT void Java_hexcast_Native_bind(JNIEnv* java, jclass, jlong model, jbyteArray method, jbyteArray port,
                                        jobject buffer) {
  throw_unless_ok(java,
                  hexcast_model_bind(model_of(model), Text(java, method).get(), Text(java, port).get(),
                                     java->GetDirectBufferAddress(buffer), java->GetDirectBufferCapacity(buffer)));
}

JNIEXPORT void Java_hexcast_Native_run(JNIEnv* java, jclass, jlong model, jbyteArray method) {
  throw_unless_ok(java, hexcast_model_run(model_of(model), Text(java, method).get()));
}

JNIEXPORT void Java_hexcast_Native_resetModel(JNIEnv* java, jclass, jlong model) {
  throw_unless_ok(java, hexcast_model_reset(model_of(model)));
}

JNIEXPORT void Java_hexcast_Native_setPerformanceMode(JNIEnv* java, jclass, jlong model, jint mode) {
  throw_unless_ok(java, hexcast_model_set_performance_mode(model_of(model), mode));
}

JNIEXPORT jlong Java_hexcast_Native_openChat(JNIEnv* java, jclass, jbyteArray bundle, jbyteArray libraries, jint mode,
                                             jbyteArray system_prompt, jdouble temperature, jdouble top_p, jlong seed,
                                             jboolean speculate, jbyteArray draft_bundle, jboolean raw,
                                             jboolean ignore_eos) {
  const Text folder(java, libraries);
  const Text system(java, system_prompt);
  const Text draft(java, draft_bundle);
  const hexcast_options options = options_of(java, folder, mode);
  const hexcast_chat_options own = {sizeof own, system.get(), temperature, top_p,     seed,
                                    speculate,  draft.get(),  raw,         ignore_eos};
  hexcast_chat* chat = nullptr;
  throw_unless_ok(java, hexcast_chat_open(Text(java, bundle).get(), &options, &own, &chat));
  return reinterpret_cast<jlong>(chat);
}

JNIEXPORT void Java_hexcast_Native_freeChat(JNIEnv*, jclass, jlong chat) { hexcast_chat_free(chat_of(chat)); }

JNIEXPORT jobject Java_hexcast_Native_send(JNIEnv* java, jclass, jlong chat, jbyteArray message, jlong max_tokens,
                                           jobject listener) {
  Sink sink = {java, listener, java->GetMethodID(java->GetObjectClass(listener), "accept", "([B)Z")};
  if (sink.accept == nullptr) return nullptr;
  hexcast_answer answer = HEXCAST_ANSWER_INIT;
  const hexcast_status status =
      hexcast_chat_send(chat_of(chat), Text(java, message).get(), max_tokens, pass_token, &sink, &answer);
  if (!has_exception(java) && status != HEXCAST_CANCELLED) throw_unless_ok(java, status);
  if (has_exception(java)) return nullptr;
  return new_object(java, "hexcast/Answer", "([BJJJJZZDD)V", bytes_of(java, answer.text, answer.text_size),
                    answer.tokens, answer.steps, answer.prompt_tokens, answer.evicted_tokens, answer.is_cut != 0,
                    status == HEXCAST_CANCELLED, answer.prefill_ms, answer.decode_ms);
}

JNIEXPORT void Java_hexcast_Native_cancel(JNIEnv*, jclass, jlong chat) { hexcast_chat_cancel(chat_of(chat)); }

JNIEXPORT void Java_hexcast_Native_add(JNIEnv* java, jclass, jlong chat, jbyteArray role, jbyteArray text) {
  throw_unless_ok(java, hexcast_chat_add(chat_of(chat), Text(java, role).get(), Text(java, text).get()));
}

JNIEXPORT void Java_hexcast_Native_attachImage(JNIEnv* java, jclass, jlong chat, jobject rgb, jint width, jint height) {
  const auto* pixels = static_cast<const uint8_t*>(java->GetDirectBufferAddress(rgb));
  throw_unless_ok(java, hexcast_chat_attach_image(chat_of(chat), pixels, width, height));
}

JNIEXPORT void Java_hexcast_Native_resetChat(JNIEnv* java, jclass, jlong chat, jbyteArray system_prompt) {
  throw_unless_ok(java, hexcast_chat_reset(chat_of(chat), Text(java, system_prompt).get()));
}

}  // extern "C"
