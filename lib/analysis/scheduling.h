// For each thread, from sched events: how long it ran, how long it waited to, and who woke it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/analysis/fold_limits.h"
#include "lib/analysis/histogram.h"
#include "lib/stream/consumer.h"
#include "lib/stream/pauses.h"

namespace tracerd::inline analysis {

struct Waker {
  // A thread's name, "[irq]" or "[softirq]".
  std::string comm;
  // 0 for those two, and for the idle thread.
  uint32_t tid = 0;
  uint64_t count = 0;
};

struct ThreadSchedule {
  // Most frequent first.
  std::vector<Waker> TopWakers(size_t most) const;

  const StreamInfo* stream = nullptr;
  uint32_t tid = 0;
  // 0 until the thread is seen running.
  uint32_t pid = 0;
  std::string comm;
  uint64_t run_ns = 0;
  // Times that it left a CPU, and those of them when it could have gone on running.
  uint64_t switches = 0;
  uint64_t preemptions = 0;
  // Wake-ups that were followed to a CPU.
  uint64_t wakeups = 0;
  // From each wake-up or preemption to running.
  Histogram delays_ns;
  // Their sum, and a wait that had not ended when the session did.
  uint64_t wait_ns = 0;
  absl::flat_hash_map<int64_t, Waker> wakers;
};

class Scheduling : public Consumer {
 public:
  // `is_window`: the rows are only those of some stretch of the session.
  explicit Scheduling(bool is_window = false) : is_window_(is_window) {}

  bool wants_order() const override { return true; }
  void OnHeader(const StreamInfo& stream) override;
  void OnRows(const Rows& rows) override;
  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override;
  void OnNote(const StreamInfo& stream, const v1::Note& note) override;
  void OnCleared(const StreamInfo& stream) override;
  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override;
  Status Finish() override;

  bool saw_switches() const { return saw_switches_; }
  // After Finish: the target's threads, longest running first.
  const std::vector<ThreadSchedule>& threads() const { return finished_; }

 private:
  struct Columns;
  struct Thread {
    ThreadSchedule totals;
    // A session on some tasks also sees whoever they switch with, but only in part.
    bool in_target = false;
    enum State { kUnknown, kOnCpu, kPreempted, kBlocked, kWoken } state = kUnknown;
    // 0 unless it has been woken or preempted, and has not run since.
    uint64_t runnable_ns = 0;
    bool awaits_wakeup_event = false;
  };
  struct Running {
    uint32_t tid;
    uint64_t since_ns;
  };
  struct Host {
    const StreamInfo* stream = nullptr;
    uint64_t first_ns = 0;
    uint64_t last_ns = 0;
    // Rows were lost, or the session was paused.
    bool has_gap = false;
    Pauses pauses;
    // The processes and threads that the target began with.
    absl::flat_hash_set<uint32_t> target_ids;
    absl::node_hash_map<uint32_t, Thread> threads;
    absl::flat_hash_map<uint32_t, Running> cpus;
    // For threads that have ended; the kernel limits the others. Those without room are added up.
    FoldRoom finished_room{kTaskLimit};
    std::optional<ThreadSchedule> others;
    FoldRoom waker_room{kWakerLimit};
  };

  bool SeesEverySwitch(const StreamInfo& stream) const;
  static Thread& ThreadOf(Host& host, uint32_t tid, std::string_view comm);
  void AddSwitch(Host& host, const Columns& columns, const Rows& rows, size_t row);
  static void AddWake(Host& host, const Columns& columns, const Rows& rows, size_t row);
  static void EndWait(Thread& thread, uint64_t time_ns);
  static void CountOpenSpans(Host& host);
  static void ForgetStates(Host& host);
  void Retire(Host& host, Thread& thread);

  const bool is_window_;
  std::map<size_t, Host> hosts_;
  std::vector<ThreadSchedule> finished_;
  bool saw_switches_ = false;
};

}  // namespace tracerd::inline analysis
