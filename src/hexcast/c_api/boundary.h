#pragma once

#include <atomic>
#include <new>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/platforms/local_npu.h"
#include "hexcast/runtime.h"

// What each function of the C interface does at its boundary.

namespace hexcast::c_api {

/// Records the message for hexcast_last_error, and returns the status.
hexcast_status report(hexcast_status status, const char* message) noexcept;

/// Runs `work`, and turns whatever it throws into a status. `usual` is the status for an ordinary Error.
template <class Work>
hexcast_status guarded(hexcast_status usual, const Work& work) noexcept {
  try {
    work();
    return HEXCAST_OK;
  } catch (const UsageError& error) {
    return report(HEXCAST_INVALID_ARGUMENT, error.what());
  } catch (const Interrupted&) {
    return report(HEXCAST_CANCELLED, "the call was cancelled");
  } catch (const std::bad_alloc&) {
    return report(HEXCAST_OUT_OF_MEMORY, "there is not enough memory");
  } catch (const std::exception& error) {
    return report(usual, error.what());
  } catch (...) {
    return report(usual, "an unknown exception was thrown");
  }
}

inline void require_pointer(const void* pointer, const char* name) {
  if (pointer == nullptr) throw UsageError(format("`{}` is null", name));
}

/// Fails unless the text is there, and is UTF-8.
std::string checked_text(const char* text, const char* name);

/// Holds a vote for the NPU's clocks until the scope ends.
class Vote {
 public:
  Vote(platforms::LocalNpu& npu, qnn::PerformanceMode mode) : npu_(npu) { npu_.set_performance_mode(mode); }
  ~Vote() { npu_.end_vote(); }
  Vote(const Vote&) = delete;
  Vote& operator=(const Vote&) = delete;

 private:
  platforms::LocalNpu& npu_;
};

/// Returns the caller's struct, or the defaults for null.
template <class Struct>
Struct read_struct(const Struct* given, const Struct& defaults, const char* macro) {
  if (given == nullptr) return defaults;
  if (given->struct_size != sizeof(Struct))
    throw UsageError(format("a struct has the struct_size {}, which this release does not know; start it from {}",
                            given->struct_size, macro));
  return *given;
}

/// What all handles have in common: their options, and the rule of one call at a time.
class Handle {
 public:
  explicit Handle(const hexcast_options* options);

  const Path& libraries() const { return libraries_; }
  /// The mode of the options, or else the file's.
  qnn::PerformanceMode mode_or(qnn::PerformanceMode of_file) const { return resolve_mode(mode_, of_file); }
  static qnn::PerformanceMode resolve_mode(int32_t mode, qnn::PerformanceMode of_file);

  /// CPU kernels run on the calling thread, so the runtime starts no thread of its own.
  Context context() const;

  /// Runs `work` as this handle's only call.
  template <class Work>
  hexcast_status call(const Work& work) noexcept {
    if (is_busy_.exchange(true)) return report(HEXCAST_BUSY, "another call on this handle has not returned yet");
    const hexcast_status status = guarded(HEXCAST_RUN_FAILED, [&] {
      const ContextScope scope(context());
      work();
    });
    is_busy_ = false;
    return status;
  }

 private:
  Path libraries_;
  int32_t mode_;
  void (*on_warning_)(const char*, void*);
  void* user_;
  std::atomic<bool> is_busy_ = false;
};

/// Makes a handle and has `load` fill it. `name` is that of the caller's pointer, which is null after a failure.
template <class Object, class Load>
hexcast_status create(Object** handle, const char* name, const hexcast_options* options, const Load& load) noexcept {
  return guarded(HEXCAST_LOAD_FAILED, [&] {
    require_pointer(static_cast<void*>(handle), name);
    *handle = nullptr;
    auto created = std::make_unique<Object>(options);
    const ContextScope scope(created->context());
    load(*created);
    *handle = created.release();
  });
}

template <class Object, class Work>
hexcast_status call_on(Object* object, const Work& work) noexcept {
  return object != nullptr ? object->call(work) : report(HEXCAST_INVALID_ARGUMENT, "the handle is null");
}

}  // namespace hexcast::c_api
