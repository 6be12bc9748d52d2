// Tells ThreadSanitizer how Abseil and gRPC order threads. Debian builds them without it, so it
// would take everything that an absl::Mutex guards, or a completion queue hands over, for a race.
#ifdef __SANITIZE_THREAD__

#include <absl/synchronization/mutex.h>
#include <dlfcn.h>
#include <google/protobuf/unknown_field_set.h>
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>

#include <array>
#include <memory>
#include <mutex>

// The linker sends our own calls of `symbol` to `name`; cmake/parts/sanitizers.cmake asks it to.
// gRPC's calls are left out, since its locks would order our threads by chance, and hide races.
#define WRAP(symbol, result, name, ...)                 \
  result Real##name(__VA_ARGS__) asm("__real_" symbol); \
  result name(__VA_ARGS__) asm("__wrap_" symbol);       \
  result name(__VA_ARGS__)

// The library's own definition of a function that this file defines too.
#define ORIGINAL(name) \
  static const auto original = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

namespace tracerd::thread_order {
namespace {

// Made before there are threads, since protobuf's own guard on it is not instrumented.
[[maybe_unused]] const auto& no_fields = google::protobuf::UnknownFieldSet::default_instance();

void Locked(absl::Mutex* mutex, unsigned flags = 0) {
  __tsan_mutex_pre_lock(mutex, flags);
  __tsan_mutex_post_lock(mutex, flags, 0);
}

void Unlocking(absl::Mutex* mutex, unsigned flags = 0) {
  __tsan_mutex_pre_unlock(mutex, flags);
  __tsan_mutex_post_unlock(mutex, flags);
}

}  // namespace

WRAP("_ZN4absl7debian35Mutex4LockEv", void, Lock, absl::Mutex* mutex) {
  RealLock(mutex);
  Locked(mutex);
}

WRAP("_ZN4absl7debian35Mutex7TryLockEv", bool, TryLock, absl::Mutex* mutex) {
  const bool is_locked = RealTryLock(mutex);
  if (is_locked) Locked(mutex);
  return is_locked;
}

WRAP("_ZN4absl7debian35Mutex6UnlockEv", void, Unlock, absl::Mutex* mutex) {
  Unlocking(mutex);
  RealUnlock(mutex);
}

WRAP("_ZN4absl7debian35Mutex10ReaderLockEv", void, ReaderLock, absl::Mutex* mutex) {
  RealReaderLock(mutex);
  Locked(mutex, __tsan_mutex_read_lock);
}

WRAP("_ZN4absl7debian35Mutex12ReaderUnlockEv", void, ReaderUnlock, absl::Mutex* mutex) {
  Unlocking(mutex, __tsan_mutex_read_lock);
  RealReaderUnlock(mutex);
}

WRAP("_ZN4absl7debian37CondVar4WaitEPNS0_5MutexE", void, Wait, absl::CondVar* condition,
     absl::Mutex* mutex) {
  Unlocking(mutex);
  RealWait(condition, mutex);
  Locked(mutex);
}

WRAP("_ZN4absl7debian37CondVar16WaitWithDeadlineEPNS0_5MutexENS0_4TimeE", bool, WaitWithDeadline,
     absl::CondVar* condition, absl::Mutex* mutex, absl::Time deadline) {
  Unlocking(mutex);
  const bool timed_out = RealWaitWithDeadline(condition, mutex, deadline);
  Locked(mutex);
  return timed_out;
}

// Copies of a Status share its message, which the last one frees. The count is not instrumented,
// so it is lowered under a lock: one for each message, since a single one would order all threads.
WRAP("_ZN4absl7debian36Status15UnrefNonInlinedEm", void, Unref, uintptr_t shared) {
  static std::array<std::mutex, 4093> mutexes;
  const std::lock_guard lock(mutexes[shared % mutexes.size()]);
  RealUnref(shared);
}

}  // namespace tracerd::thread_order

// libgrpc++ calls these in libgrpc, and finds the program's definitions first. What a thread did
// before it started an operation comes before what another does on getting its tag from the queue.

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag,
                                      void* reserved) {
  ORIGINAL(grpc_call_start_batch);
  if (tag != nullptr) __tsan_release(tag);
  return original(call, ops, count, tag, reserved);
}

grpc_call_error grpc_server_request_call(grpc_server* server, grpc_call** call,
                                         grpc_call_details* details, grpc_metadata_array* metadata,
                                         grpc_completion_queue* call_queue,
                                         grpc_completion_queue* arrival_queue, void* tag) {
  ORIGINAL(grpc_server_request_call);
  __tsan_release(tag);
  return original(server, call, details, metadata, call_queue, arrival_queue, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline,
                                      void* reserved) {
  ORIGINAL(grpc_completion_queue_next);
  const grpc_event event = original(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

// Any of gRPC's threads may be the one that lets go of bytes that were lent to it.
grpc_slice grpc_slice_new_with_user_data(void* bytes, size_t size, void (*destroy)(void*),
                                         void* data) {
  ORIGINAL(grpc_slice_new_with_user_data);
  struct Loan {
    void (*destroy)(void*);
    void* data;
  };
  auto* loan = new Loan{destroy, data};
  __tsan_release(loan);
  const auto give_back = [](void* address) {
    __tsan_acquire(address);
    const std::unique_ptr<Loan> ended(static_cast<Loan*>(address));
    ended->destroy(ended->data);
  };
  return original(bytes, size, give_back, loan);
}

#endif
