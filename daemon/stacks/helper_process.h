// One of a caller's tracerd-symbols processes, which all of that caller's sessions share.
#pragma once

#include <absl/synchronization/mutex.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/policy/caller.h"
#include "lib/base/fd.h"

namespace tracerd::inline stacks {

// Whether an error of HelperProcess::Call means that the helper died or hung, as opposed to
// refusing the request.
inline bool IsHelperFailure(const Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

// What a thread does every few milliseconds while it waits for a helper. May be null.
using Meanwhile = std::function<void()>;

class HelperProcess {
 public:
  // The caller's helper. Its process starts at the first Call, and ends with the last reference.
  static std::shared_ptr<HelperProcess> For(const Caller& caller);
  // A second one, which reads large symbol tables and DWARF while the first gives unwind rules.
  static std::shared_ptr<HelperProcess> ForSlowNames(const Caller& caller);
  // The helper that reads, for this caller, the memory of processes that belong to `owner`.
  static std::shared_ptr<HelperProcess> ForMemoryOf(uid_t owner, const Caller& caller);
  // Finds tracerd-symbols beside the running program, or in ../libexec/tracerd.
  static StatusOr<std::string> FindProgram();

  HelperProcess(uid_t uid, gid_t gid, bool reads_memory)
      : uid_(uid), gid_(gid), reads_memory_(reads_memory) {}
  ~HelperProcess();

  // Hold it across calls that belong together, such as those that open a file.
  absl::Mutex& mutex() ABSL_LOCK_RETURNED(mutex_) { return mutex_; }
  void Lock(const Meanwhile& meanwhile) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex_);

  // The reply's body, or the helper's error. `fd` is -1 for none. A helper that dies or breaks the
  // protocol gives Unavailable, and one that is too slow DeadlineExceeded; the next call starts
  // another, which has no file open.
  StatusOr<std::string> Call(std::string_view name, uint64_t file_key, std::string_view body,
                             int fd, const Meanwhile& meanwhile = nullptr)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Tells the helper, with the next call, that it may close a file.
  void Forget(uint64_t file_key) ABSL_LOCKS_EXCLUDED(forgotten_mutex_);
  // Ends the process, and with it any fd that it has kept. The next call starts another.
  void Stop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

 private:
  enum class Job { kFiles, kSlowNames, kMemory };

  static std::shared_ptr<HelperProcess> Shared(const Caller& caller, Job job,
                                               uid_t memory_owner = 0);
  Status Start() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  StatusOr<std::string> Exchange(std::string_view request, int fd, const Meanwhile& meanwhile)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uid_t uid_;
  const gid_t gid_;
  const bool reads_memory_;
  absl::Mutex mutex_;
  // How many threads are in Lock, and have something to do meanwhile.
  std::atomic<int> waiting_{0};
  pid_t pid_ ABSL_GUARDED_BY(mutex_) = 0;
  Fd socket_ ABSL_GUARDED_BY(mutex_);
  absl::Mutex forgotten_mutex_;
  std::vector<uint64_t> forgotten_ ABSL_GUARDED_BY(forgotten_mutex_);
};

}  // namespace tracerd::inline stacks
