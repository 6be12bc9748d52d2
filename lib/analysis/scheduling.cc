#include "lib/analysis/scheduling.h"

#include "lib/base/text.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/schema.h"
#include "lib/stream/target_side.h"
#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline analysis {
namespace {

// In sched_switch's prev_state: every state but running, and the two of a thread that has exited.
constexpr uint64_t kBlockedStates = 0xff;
constexpr uint64_t kDeadStates = 0x10 | 0x20;

constexpr int64_t kIrqWaker = -1;
constexpr int64_t kSoftIrqWaker = -2;
constexpr int64_t kOtherWakers = -3;

}  // namespace

struct Scheduling::Columns {
  enum Event { kOther, kSwitch, kWaking, kWakeup, kFork };

  explicit Columns(const RowSchema& schema) : context(schema) {
    const std::string& name = schema.name();
    const auto subject = [&](Event kind, std::string_view tid_name, std::string_view comm_name) {
      event = kind;
      tid = schema.OwnField(tid_name);
      comm = schema.OwnField(comm_name);
    };
    if (name == "sched:sched_switch") subject(kSwitch, "next_pid", "next_comm");
    if (name == "sched:sched_waking") subject(kWaking, "pid", "comm");
    if (name.starts_with("sched:sched_wakeup")) subject(kWakeup, "pid", "comm");
    if (name == "sched:sched_process_fork") subject(kFork, "child_pid", "child_comm");
    previous_tid = schema.OwnField("prev_pid");
    previous_comm = schema.OwnField("prev_comm");
    previous_state = schema.OwnField("prev_state");
    const std::string_view side = FindProperty(schema.proto().properties(), kTargetSideProperty);
    current_is_new = side == kNewcomerSide;
    current_in_target = side == kCurrentSide || side == kBothSides || current_is_new;
    other_in_target = side == kOtherSide || side == kBothSides;
  }

  EventShape context;
  Event event = kOther;
  // The thread that is switched to, woken or born.
  int tid = kNoField, comm = kNoField;
  int previous_tid, previous_comm, previous_state;
  // False also where the daemon does not say.
  bool current_in_target, other_in_target, current_is_new;
};

std::vector<Waker> ThreadSchedule::TopWakers(size_t most) const {
  std::vector<Waker> top;
  for (const auto& [key, waker] : wakers) top.push_back(waker);
  std::ranges::sort(top, [](const Waker& a, const Waker& b) {
    return std::tie(b.count, a.tid, a.comm) < std::tie(a.count, b.tid, b.comm);
  });
  top.resize(std::min(top.size(), most));
  return top;
}

Scheduling::Thread& Scheduling::ThreadOf(Host& host, uint32_t tid, std::string_view comm) {
  const auto [entry, is_new] = host.threads.try_emplace(tid);
  Thread& thread = entry->second;
  if (is_new) {
    thread.totals.stream = host.stream;
    thread.totals.tid = tid;
    thread.in_target =
        CoversEveryTask(host.stream->header.spec().target()) || host.target_ids.contains(tid);
  }
  if (thread.totals.comm != comm) thread.totals.comm = comm;
  return thread;
}

void Scheduling::AddSwitch(Host& host, const Columns& columns, const Rows& rows, size_t row) {
  saw_switches_ = true;
  const uint64_t time_ns = rows.time_ns(row);
  const uint32_t previous_tid = rows.value(row, columns.previous_tid);
  const uint32_t next_tid = rows.value(row, columns.tid);
  const auto [cpu, is_first] = host.cpus.try_emplace(rows.value(row, columns.context.cpu));
  Running& running = cpu->second;
  if (is_first && !host.has_gap && !columns.current_is_new) running = {previous_tid, host.first_ns};

  // Of the two threads in a switch one is the target's, and the idle thread never is.
  if (previous_tid != 0) {
    Thread& thread = ThreadOf(host, previous_tid, rows.text(row, columns.previous_comm));
    ThreadSchedule& totals = thread.totals;
    if (totals.pid == 0) {
      totals.pid = rows.value(row, columns.context.pid);
      thread.in_target |= host.stream->header.spec().target().tids().empty() &&
                          host.target_ids.contains(totals.pid);
    }
    thread.in_target |= next_tid == 0 || columns.current_in_target;
    if (running.tid == previous_tid && time_ns > running.since_ns) {
      totals.run_ns += time_ns - running.since_ns;
    }
    ++totals.switches;
    const uint64_t state = rows.value(row, columns.previous_state);
    if ((state & kBlockedStates) == 0) {
      ++totals.preemptions;
      thread.state = Thread::kPreempted;
      thread.runnable_ns = time_ns;
    } else if ((state & kDeadStates) != 0) {
      Retire(host, thread);
      host.threads.erase(previous_tid);
    } else {
      thread.state = Thread::kBlocked;
      // A wake-up can begin before the thread has left its CPU, and the wait only after that.
      if (thread.runnable_ns != 0) thread.runnable_ns = time_ns;
    }
  }
  if (next_tid != 0) {
    Thread& thread = ThreadOf(host, next_tid, rows.text(row, columns.comm));
    thread.in_target |= previous_tid == 0 || columns.other_in_target;
    EndWait(thread, time_ns);
  }
  running = {next_tid, time_ns};
}

void Scheduling::EndWait(Thread& thread, uint64_t time_ns) {
  const bool was_preempted = std::exchange(thread.state, Thread::kOnCpu) == Thread::kPreempted;
  const uint64_t since_ns = std::exchange(thread.runnable_ns, 0);
  if (since_ns == 0 || since_ns > time_ns) return;
  thread.totals.delays_ns.Add(time_ns - since_ns);
  thread.totals.wait_ns += time_ns - since_ns;
  if (!was_preempted) ++thread.totals.wakeups;
}

void Scheduling::AddWake(Host& host, const Columns& columns, const Rows& rows, size_t row) {
  Thread& thread = ThreadOf(host, rows.value(row, columns.tid), rows.text(row, columns.comm));
  thread.in_target |= columns.other_in_target;
  // Where both are traced, sched_waking comes first, and only it is sure to be in the waker.
  const bool is_waking = columns.event == Columns::kWaking;
  if (std::exchange(thread.awaits_wakeup_event, is_waking) && !is_waking) return;
  // One that was preempted on its way to sleep is woken while it waits already.
  if (thread.state != Thread::kPreempted) thread.runnable_ns = rows.time_ns(row);
  if (thread.state == Thread::kBlocked || thread.state == Thread::kUnknown)
    thread.state = Thread::kWoken;

  const uint64_t flags = rows.value(row, columns.context.flags);
  const uint32_t tid = rows.value(row, columns.context.tid);
  int64_t key = (flags & (kInHardIrq | kInNmi)) != 0 ? kIrqWaker
                : (flags & kInSoftIrq) != 0          ? kSoftIrqWaker
                                                     : int64_t{tid};
  if (!thread.totals.wakers.contains(key) && !host.waker_room.Take()) key = kOtherWakers;
  const std::string_view comm = key == kIrqWaker       ? "[irq]"
                                : key == kSoftIrqWaker ? "[softirq]"
                                : key == kOtherWakers  ? kOtherName
                                : key == 0             ? "<idle>"
                                                       : rows.text(row, columns.context.comm);
  Waker& waker = thread.totals.wakers[key];
  if (waker.comm != comm) waker.comm = comm;
  waker.tid = key > 0 ? tid : 0;
  ++waker.count;
}

// If so, a thread that has a CPU at its first or last switch has it to that end of the session. A
// detached session's stream may start late, and have pauses.
bool Scheduling::SeesEverySwitch(const StreamInfo& stream) const {
  const v1::SessionSpec& spec = stream.header.spec();
  const auto is_partial = [](const v1::SourceSpec& source) {
    return source.events().boot() ||
           std::ranges::any_of(source.events().select(), [](const v1::EventSelector& selector) {
             return selector.name().find("sched") != std::string::npos &&
                    !selector.filter().empty();
           });
  };
  return !is_window_ && spec.name().empty() && std::ranges::none_of(spec.sources(), is_partial);
}

void Scheduling::OnSummary(const StreamInfo& stream, const v1::Summary& summary) {
  // For other reasons, such as the target's exit, the summary comes some time after the end.
  if (!SeesEverySwitch(stream) || (summary.reason() != "duration" && summary.reason() != "stopped"))
    return;
  const uint64_t duration_ns = stream.header.spec().duration_ns();
  const uint64_t deadline_ns =
      duration_ns == 0 ? UINT64_MAX : stream.header.start_ns() + duration_ns;
  uint64_t& last_ns = hosts_[stream.index].last_ns;
  last_ns = std::max(last_ns, std::min(summary.end_ns(), deadline_ns));
}

void Scheduling::OnHeader(const StreamInfo& stream) {
  // A unit that is not running yet has been granted nothing.
  const bool starts_later = stream.header.spec().target().from_exec() ||
                            std::ranges::any_of(stream.header.grants(), [](const v1::Grant& grant) {
                              return grant.properties().empty();
                            });
  if (SeesEverySwitch(stream) && !starts_later)
    hosts_[stream.index].first_ns = stream.header.start_ns();
  auto& ids = hosts_[stream.index].target_ids;
  for (const v1::Grant& grant : stream.header.grants()) {
    for (const auto id : Split(FindProperty(grant.properties(), kTargetPidsProperty), ','))
      ids.insert(ParseInteger<uint32_t>(id).value_or(0));
  }
  if (!ids.empty()) return;
  const v1::Target& target = stream.header.spec().target();
  ids.insert(target.pids().begin(), target.pids().end());
  ids.insert(target.tids().begin(), target.tids().end());
}

void Scheduling::OnRows(const Rows& rows) {
  if (rows.schema.type() != kEventType || rows.begin == rows.end) return;
  const auto& columns = rows.schema.State<Columns>(this, rows.schema);
  Host& host = hosts_[rows.segment.stream().index];
  host.stream = &rows.segment.stream();
  if (host.first_ns == 0) host.first_ns = rows.time_ns(rows.begin);
  for (size_t row = rows.begin; row < rows.end; ++row) {
    if (host.pauses.EndBefore(rows.time_ns(row))) {
      CountOpenSpans(host);
      host.cpus.clear();
      ForgetStates(host);
    }
    host.last_ns = std::max(host.last_ns, rows.time_ns(row));
    if (columns.event == Columns::kOther) continue;
    if (columns.event == Columns::kSwitch) {
      AddSwitch(host, columns, rows, row);
    } else if (columns.event == Columns::kFork) {
      ThreadOf(host, rows.value(row, columns.tid), rows.text(row, columns.comm)).in_target = true;
    } else {
      AddWake(host, columns, rows, row);
    }
  }
}

// Nothing is measured across a loss.
void Scheduling::OnLoss(const StreamInfo& stream, const v1::Loss& loss) {
  Host& host = hosts_[stream.index];
  loss.has_cpu() ? void(host.cpus.erase(loss.cpu())) : host.cpus.clear();
  ForgetStates(host);
}

void Scheduling::OnNote(const StreamInfo& stream, const v1::Note& note) {
  hosts_[stream.index].pauses.OnNote(note);
}

void Scheduling::ForgetStates(Host& host) {
  host.has_gap = true;
  for (auto& [tid, thread] : host.threads) {
    thread.state = Thread::kUnknown;
    thread.runnable_ns = 0;
    thread.awaits_wakeup_event = false;
  }
}

void Scheduling::OnCleared(const StreamInfo& stream) {
  hosts_.erase(stream.index);
  OnHeader(stream);
  hosts_[stream.index].first_ns = 0;
  std::erase_if(finished_, [&](const ThreadSchedule& thread) { return thread.stream == &stream; });
}

void Scheduling::Retire(Host& host, Thread& thread) {
  if (!thread.in_target) return;
  if (host.finished_room.Take()) return finished_.push_back(std::move(thread.totals));
  if (!host.others) host.others = {.stream = host.stream, .comm = kOtherName};
  ThreadSchedule& others = *host.others;
  others.run_ns += thread.totals.run_ns;
  others.switches += thread.totals.switches;
  others.preemptions += thread.totals.preemptions;
  others.wakeups += thread.totals.wakeups;
  others.delays_ns.Merge(thread.totals.delays_ns);
  others.wait_ns += thread.totals.wait_ns;
}

// Adds the runs and waits that had not ended at the last event.
void Scheduling::CountOpenSpans(Host& host) {
  for (const auto& [cpu, running] : host.cpus) {
    const auto thread = host.threads.find(running.tid);
    if (thread == host.threads.end() || host.last_ns < running.since_ns) continue;
    thread->second.totals.run_ns += host.last_ns - running.since_ns;
  }
  for (auto& [tid, thread] : host.threads) {
    // A thread that is starved has only this wait to show for it.
    if (thread.state == Thread::kPreempted || thread.state == Thread::kWoken)
      thread.totals.wait_ns += host.last_ns - std::min(host.last_ns, thread.runnable_ns);
  }
}

Status Scheduling::Finish() {
  for (auto& [index, host] : hosts_) {
    CountOpenSpans(host);
    for (auto& [tid, thread] : host.threads) {
      if (thread.in_target) finished_.push_back(std::move(thread.totals));
    }
    if (host.others) finished_.push_back(*std::move(host.others));
  }
  hosts_.clear();
  std::ranges::stable_sort(finished_, [](const ThreadSchedule& a, const ThreadSchedule& b) {
    return std::tie(b.run_ns, a.stream->index, a.tid) < std::tie(a.run_ns, b.stream->index, b.tid);
  });
  return OkStatus();
}

}  // namespace tracerd::inline analysis
