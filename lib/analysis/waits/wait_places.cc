#include "lib/analysis/waits/wait_places.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "lib/stream/frame_names.h"

namespace tracerd::inline analysis {
namespace {

using Prefixes = std::initializer_list<std::string_view>;

// A lock's own frames are all within this many of the kernel.
constexpr size_t kMaxLockFrames = 12;

constexpr std::pair<std::string_view, KnownLock> kLockFunctions[] = {
    {"take_gil", KnownLock::kGil},
    {"PyEval_RestoreThread", KnownLock::kGil},
    {"PyEval_AcquireThread", KnownLock::kGil},
    {"SafepointSynchronize::block", KnownLock::kSafepoint},
    {"VMThread::execute", KnownLock::kSafepoint},
    {"ObjectMonitor::enter", KnownLock::kJavaMonitor},
    {"ObjectMonitor::EnterI", KnownLock::kJavaMonitor},
    {"ObjectSynchronizer::enter", KnownLock::kJavaMonitor},
    {"java.util.concurrent.locks.ReentrantLock.lock", KnownLock::kOther},
    {"java.util.concurrent.locks.ReentrantReadWriteLock$", KnownLock::kOther},
    {"pthread_rwlock_", KnownLock::kOther},
    {"pthread_mutex_", KnownLock::kOther},
    {"ProcSleep", KnownLock::kOther},
    {"LWLockAcquire", KnownLock::kOther}};

bool StartsWithAny(std::string_view text, Prefixes prefixes) {
  return std::ranges::any_of(prefixes, [text](auto prefix) { return text.starts_with(prefix); });
}

struct Place {
  Place(const FrameTable& table, FrameId id)
      : function(table.function(table.frame(id).function())),
        module(table.module(table.frame(id).module)) {}

  bool is_kernel() const {
    return module.kind() == v1::Module::KERNEL || module.kind() == v1::Module::KERNEL_MODULE ||
           module.kind() == v1::Module::BPF;
  }
  bool is_managed() const { return module.kind() == v1::Module::MANAGED; }
  bool is_system_library() const {
    // PostgreSQL waits for everything in these.
    if (StartsWithAny(function.name, {"WaitEventSetWait", "WaitLatch"})) return true;
    return module.kind() == v1::Module::VDSO || module.kind() == v1::Module::UNKNOWN ||
           StartsWithAny(ModuleName(module),
                         {"libc.so", "libc-", "libpthread", "ld-", "libstdc++"});
  }
  bool is_runtime_library() const {
    const std::string_view file = ModuleName(module);
    return file == "threading.py" || file == "queue.py" || file == "selectors.py" ||
           file == "socket.py" || module.path().starts_with("node:") ||
           (module.runtime() == "jvm" && StartsWithAny(function.name, {"java.", "jdk.", "sun."}));
  }
  // Without the underscores that a library's internal names start with.
  std::string_view bare_name() const {
    const std::string_view name = function.name;
    return name.substr(std::min(name.find_first_not_of('_'), name.size()));
  }

  const FrameTable::Function& function;
  const v1::Module& module;
};

}  // namespace

std::optional<size_t> OwnFrameOf(const FrameTable& table, StackId stack) {
  std::optional<size_t> best;
  int best_rank = 0;
  const std::vector<FrameId>& frames = table.stack(stack).frames;
  for (size_t i = 0; i < frames.size(); ++i) {
    const Place place(table, frames[i]);
    if (place.is_kernel() || frames[i] <= FrameTable::kTruncatedFrame) continue;
    const int rank = place.is_managed()          ? (place.is_runtime_library() ? 3 : 4)
                     : place.is_system_library() ? 1
                                                 : 2;
    if (rank <= best_rank) continue;
    best = i;
    best_rank = rank;
  }
  return best;
}

KnownLock KnownLockOf(const FrameTable& table, StackId stack) {
  KnownLock found = KnownLock::kNone;
  bool in_condition = false, in_semaphore = false;
  size_t user_frames = 0;
  for (const FrameId id : table.stack(stack).frames) {
    const Place place(table, id);
    if (place.is_kernel()) continue;
    if (++user_frames > kMaxLockFrames) break;
    const std::string_view name = place.bare_name();
    for (const auto& [function, lock] : kLockFunctions) {
      if (!name.starts_with(function)) continue;
      if (lock != KnownLock::kOther) return lock;
      found = lock;
    }
    // A stripped Python has no names for these. It has one condition variable, which is the GIL's,
    // and makes its locks of semaphores. Those of its own queues and events wait for work.
    const bool is_python = place.module.runtime() == "python";
    if (in_condition &&
        (is_python || StartsWithAny(ModuleName(place.module), {"python", "libpython"}))) {
      return KnownLock::kGil;
    }
    if (is_python) return in_semaphore && !place.is_runtime_library() ? KnownLock::kOther : found;
    in_condition = name.starts_with("pthread_cond_") || (in_condition && place.is_system_library());
    in_semaphore |= name.starts_with("PyThread_acquire_lock");
  }
  return found;
}

bool IsJoin(const FrameTable& table, StackId stack) {
  return std::ranges::any_of(table.stack(stack).frames, [&](FrameId id) {
    const std::string_view name = Place(table, id).bare_name();
    return name.ends_with("Thread.join") ||
           StartsWithAny(name, {"pthread_join", "pthread_clockjoin"});
  });
}

}  // namespace tracerd::inline analysis
