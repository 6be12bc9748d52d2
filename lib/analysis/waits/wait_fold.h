// Folds the rows of a waits source into each thread's account, and into the chains that explain its
// time. A wait is explained as it arrives, by what its waker was doing meanwhile.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "lib/analysis/profile.h"
#include "lib/analysis/waits/thread_past.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline analysis {

using ActivityTimes = std::array<uint64_t, kActivityNames.size()>;
inline size_t IndexOf(ThreadActivity state) { return static_cast<size_t>(state); }

struct ThreadAccount {
  uint64_t total_ns() const;

  std::string host;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string comm;
  // That of its last row.
  GroupId group = 0;
  // Exact, from the kernel.
  ActivityTimes ns{};
  // What its rows stand for.
  ActivityTimes listed_ns{};
  uint64_t idle_ns = 0;
  // Where it spent most of that.
  std::optional<StepId> idle_step;
  // From the start of its stream's window.
  uint64_t born_ns = 0;
  // It is the first thread of the command that was run.
  bool is_command = false;
  bool has_exited = false;
};

// One wait, for a timeline. Its times are from the start of its stream's window.
struct WaitSpan {
  size_t thread = 0;
  std::optional<size_t> waker;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  // Its own step, and the chain that explains most of it.
  StepId step = 0;
  ChainId chain = 0;
  bool is_working = false;
};

class WaitFold : public Consumer {
 public:
  // `keeps_details` is for spans() and Profiles(). Threads of different groups share no step, but
  // a chain still leads from one group to another.
  explicit WaitFold(bool keeps_details = false, TaskGrouper grouper = {})
      : keeps_details_(keeps_details), grouper_(std::move(grouper)) {}

  bool wants_order() const override { return true; }
  void OnHeader(const StreamInfo& stream) override;
  void OnRows(const Rows& rows) override;
  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override;
  void OnCleared(const StreamInfo& stream) override;
  // Call it before reading the results.
  Status Finish() override;

  const FrameTable& table() const { return table_; }
  const Chains& chains() const { return chains_; }
  const std::deque<ThreadAccount>& threads() const { return accounts_; }
  // Empty without a grouper.
  const std::vector<TaskGroup>& groups() const { return groups_; }
  // The time of the command's first thread; nothing unless that has exited.
  const ChainTimes* critical_path() const;
  // The time of all threads while they had work to do.
  const ChainTimes& working() const { return working_; }
  // Whether more than a little of its time comes from samples, and so is not known exactly.
  bool IsEstimated(ChainId chain) const;
  // The share of a step's samples that were taken while no other thread ran, if threads ever ran
  // side by side.
  double ShareAlone(StepId step) const;
  uint64_t elapsed_ns() const;
  // The longest waits, in no order.
  const std::vector<WaitSpan>& spans() const { return spans_; }
  // Of the working time and the `blamed` steps, and of all time. A task is a thread's name and a
  // state.
  std::vector<Profile> Profiles(const std::set<StepId>& blamed) const;
  // The target, the hosts and the losses.
  const Profile& about() const { return about_; }

 private:
  struct Fields;
  struct Wait {
    size_t thread = 0;
    std::optional<size_t> waker;
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
    uint64_t weight_ns = 0;
    Step step;
  };
  struct Place {
    std::optional<FunctionId> function;
    KnownLock lock = KnownLock::kNone;
    bool is_join = false;
  };
  struct Thread {
    size_t stream = 0;
    std::unique_ptr<ThreadPast> past;
    std::optional<size_t> parent;
    uint64_t born_ns = 0;
    // The stack of the thread that last woke it.
    std::optional<StackId> woken_from;
    // A wait for a lock that timed out, and that its next wait may go on with.
    std::unique_ptr<Wait> timed_out;
    // It has waited for a request, so its other waits are part of serving one.
    bool serves_requests = false;
    // By how much idle_step leads the other places.
    uint64_t idle_lead_ns = 0;
  };
  struct Stream {
    absl::flat_hash_map<uint32_t, size_t> threads;
    std::deque<std::pair<uint64_t, size_t>> exited;
    // By pid, the thread whose exit ended the others.
    absl::flat_hash_map<uint32_t, size_t> enders;
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
    bool has_rows = false;
    // The account of the threads that found no room. It has only the kernel's totals.
    std::optional<size_t> others;
    // The last two threads that were found running, and when.
    std::array<std::pair<size_t, uint64_t>, 2> last_running{};
  };

  Stream& StreamAt(const Rows& rows, size_t row);
  // Nothing if there is no room for it.
  std::optional<size_t> ThreadOf(const Rows& rows, size_t row, const Fields& fields);
  size_t OtherThreads(const StreamInfo& info);
  GroupId GroupNamed(TaskGroup group);
  void AddTime(const Rows& rows, size_t row, const Fields& fields);
  void AddRow(const Rows& rows, size_t row, const Fields& fields);
  void AddBirth(const Rows& rows, size_t row, const Fields& fields);
  void Classify(Wait& wait);
  Step BareStep(size_t thread, ThreadActivity state) const;
  void Follow(const Wait& wait, ChainTimes& times);
  void JoinTimedOut(Wait& wait);
  void AddTimedOut(size_t thread);
  void Add(const Wait& wait);
  void Count(const Wait& wait, StepId step, const ChainTimes& times);
  void CountRunning(const Wait& sample, StepId step);
  void AddOpenWaits();
  void AddDeadlock(std::span<Wait* const> cycle);
  void KeepDetails(const Wait& wait, StepId step, const ChainTimes& times, bool is_working);

  const bool keeps_details_;
  const TaskGrouper grouper_;
  std::vector<TaskGroup> groups_;
  std::map<TaskGroup, GroupId> group_ids_;
  Status status_;
  FrameTable table_;
  Chains chains_;
  Profile about_;
  std::map<size_t, Stream> streams_;
  std::deque<ThreadAccount> accounts_;
  std::deque<Thread> threads_;
  FoldRoom thread_room_{kWaitingThreadLimit};
  FoldRoom group_room_{kTaskLimit};
  FoldRoom cost_room_{kWaitStackLimit};
  // They come in no order, and so wait here for the threads that they wait for.
  std::vector<Wait> open_waits_;
  absl::flat_hash_map<StackId, Place> places_;
  ChainTimes command_, working_;
  // For each step: the time of all its rows, and of those that are samples or were alone.
  struct StepTimes {
    uint64_t all_ns = 0, sampled_ns = 0, alone_ns = 0;
  };
  absl::flat_hash_map<StepId, StepTimes> step_times_;
  uint64_t side_by_side_ns_ = 0;
  std::vector<WaitSpan> spans_;
  uint64_t shortest_span_ns_ = 0;
  StackId no_stack_ = 0;
  std::map<std::tuple<std::string, ThreadActivity, StackId, StepId, bool>, Cost> costs_;
};

}  // namespace tracerd::inline analysis
