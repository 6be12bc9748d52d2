// A session: a spec, the thread that runs its sources, and its history.
#pragma once

#include <atomic>
#include <future>
#include <memory>

#include "daemon/labels/target_follower.h"
#include "daemon/session/session_result.h"
#include "daemon/session/source_set.h"
#include "daemon/session/trigger.h"
#include "daemon/store/history.h"
#include "daemon/store/history_budget.h"
#include "daemon/store/recording_store.h"
#include "daemon/store/subscription.h"

namespace tracerd::inline session {

class Session {
 public:
  struct Request {
    uint64_t id;
    Caller caller;
    v1::SessionSpec spec;
    // From the config: it has no time to live.
    bool standing;
    Quotas& quotas;
    RecordingStore& recordings;
  };
  static StatusOr<std::shared_ptr<Session>> Create(Request request);

  // The session's thread. `on_started` learns whether it started, before any subscriber does.
  // `on_gone` is called when it can no longer be watched; its kernel state is released afterwards.
  void Run(const std::function<void(const Status&)>& on_started,
           const std::function<void()>& on_gone);

  // The rest is safe from any thread.

  // Does not wait. A detached session's history goes too.
  void Stop(std::string_view reason);
  // Pause, resume and clear; for a snapshot, a drain. STOP only ends the measuring, and leaves the
  // history. Waits until it is done.
  Status Control(v1::ControlRequest::Action action);
  // Saves the history among `caller`'s recordings.
  StatusOr<std::string> Snapshot(const Caller& caller);
  // Ends a detached session's measuring, and gives its summary. The history stays until Stop.
  v1::Summary EndMeasuring();
  // After that: saves the history among the owner's recordings. Gives the name, if there is one.
  StatusOr<std::string> SaveResult() { return result_->SaveAtEnd(); }
  // Passes a new subscription to `read`.
  Status Watch(const SubscribeOptions& options, const std::function<Status(Subscription&)>& read);

  // Logs what became of the history.
  void LogSaving(const StatusOr<std::string>& name) const;

  uint64_t id() const { return request_.id; }
  const Caller& owner() const { return request_.caller; }
  const v1::SessionSpec& spec() const { return request_.spec; }
  bool standing() const { return request_.standing; }
  bool detached() const { return !spec().name().empty(); }
  bool is_paused() const { return state_ == State::kPaused; }
  History& history() const { return *history_; }
  v1::SessionInfo Describe() const;
  // Since when its thread has been inside a drain; 0 if it is not.
  uint64_t draining_since_ns() const { return draining_since_ns_; }

 private:
  enum class State { kStarting, kRunning, kPaused, kEnded };
  struct Order {
    v1::ControlRequest::Action action;
    std::promise<Status> result;
  };

  explicit Session(Request request) : request_(std::move(request)) {}

  Status ArmFirst();
  Status Arm();
  Status Arm(Target target);
  Status ArmForFollower();
  // Attaches again if the follower's target has new processes.
  std::optional<Ending> Follow();
  void Disarm();
  Status ArmOrWaitForUnit();
  v1::Header MakeHeader() const;
  Ending Loop();
  std::optional<Ending> Step(uint64_t end_ns);
  uint64_t KeepDiskInTime();
  uint64_t ReportToFollowers();
  // Gives the reason for which it stopped.
  std::string Linger();
  void WaitForOrder(uint64_t deadline_ns) const;
  // Carries out the waiting orders, and gives the reason to stop if there is one.
  std::optional<Ending> TakeOrders();
  Status Obey(v1::ControlRequest::Action action);
  void Publish(const v1::Batch& batch, uint64_t rows);
  void PublishNote(std::string_view code, std::string_view text);
  void DrainAll();
  void Wake() const;

  const Request request_;
  const uint64_t created_ns_ = NowNs();
  uint64_t expiry_ns_ = kNever;
  SegmentLimits segment_limits_;
  Allowance session_allowance_;
  HistoryBudget history_budget_{request_.quotas, request_.caller};
  Fd wakeup_;
  std::shared_ptr<History> history_;
  std::optional<SessionResult> result_;
  // Subscribers that wait for more.
  std::atomic<int> followers_ = 0;
  std::atomic<State> state_ = State::kStarting;
  std::atomic<uint64_t> draining_since_ns_ = 0;
  Trigger trigger_{id(), spec().snapshots(), [this] { return result_->Snapshot(owner()); }};

  absl::Mutex mutex_;
  std::vector<Order> orders_ ABSL_GUARDED_BY(mutex_);
  std::vector<v1::Note> waiting_notes_ ABSL_GUARDED_BY(mutex_);
  std::string stop_reason_ ABSL_GUARDED_BY(mutex_);

  // The session's thread alone uses these.
  std::optional<TargetFollower> follower_;
  uint64_t gaps_ = 0;
  uint64_t gap_start_ns_ = kNever;
  bool has_noted_labels_ = false;
  // Null while it waits for its target, and once it has ended.
  std::unique_ptr<SourceSet> sources_;
  bool paused_ = request_.spec.paused();
  bool told_to_end_ = false;
  bool has_had_target_ = false;
  // A source could not be armed while the unit's cgroup was empty.
  bool needs_threads_in_unit_ = false;
  uint64_t next_report_ns_ = 0;
  v1::Summary summary_;
};

}  // namespace tracerd::inline session
