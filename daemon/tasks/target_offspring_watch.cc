#include "daemon/tasks/target_offspring_watch.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "daemon/host/proc.h"

namespace tracerd::inline tasks {
namespace {

constexpr uint64_t kMaxThreads = 256;
// It takes no more than this part of the fds that the caller has left for measuring.
constexpr uint64_t kShareOfFds = 8;

}  // namespace

void OffspringWatch::Unmap::operator()(void* page) const { munmap(page, getpagesize()); }

OffspringWatch::OffspringWatch(const std::vector<pid_t>& processes, const Caller& caller,
                               Quotas& quotas) {
  const uint64_t max_threads =
      std::min(kMaxThreads, quotas.Available(caller, Resource::kFds) / kShareOfFds);
  // First threads come first, since most forks are theirs.
  std::vector<pid_t> tids = processes;
  for (size_t i = 0; i < processes.size() && tids.size() <= max_threads; ++i) {
    for (const pid_t tid : ListThreads(processes[i])) {
      if (tid != processes[i]) tids.push_back(tid);
    }
  }
  if (tids.size() > max_threads) {
    complete_ = false;
    tids.resize(max_threads);
  }
  for (const pid_t tid : tids) complete_ &= Watch(tid, caller, quotas);
}

bool OffspringWatch::Watch(pid_t tid, const Caller& caller, Quotas& quotas) {
  StatusOr<Allowance> allowance = quotas.Acquire(caller, Resource::kFds, 1);
  if (!allowance.ok()) return false;
  perf_event_attr attr{};
  attr.size = sizeof(attr);
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.disabled = 1;
  attr.inherit = 1;
  // An inherited event can be mapped only if it is bound to a CPU. Any will do.
  Fd fd(static_cast<int>(
      syscall(SYS_perf_event_open, &attr, tid, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC)));
  if (!fd.valid()) return errno == ESRCH;
  void* page = mmap(nullptr, getpagesize(), PROT_READ, MAP_SHARED, fd.get(), 0);
  if (page == MAP_FAILED) return !TaskExists(tid);
  events_.push_back({*std::move(allowance), std::move(fd), std::unique_ptr<void, Unmap>(page)});
  return true;
}

bool OffspringWatch::AnyLives() const {
  return std::ranges::any_of(events_, [](const Event& event) {
    pollfd state{.fd = event.fd.get()};
    return poll(&state, 1, 0) == 0;
  });
}

}  // namespace tracerd::inline tasks
