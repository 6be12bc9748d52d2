#include "lib/analysis/scheduling.h"

#include "lib/analysis/event_shape.h"
#include "lib/spec/session_spec.h"

namespace tracerd {
namespace {

// In sched_switch's prev_state: every state but running, and the two of a thread that has exited.
constexpr uint64_t kBlockedStates = 0xff;
constexpr uint64_t kDeadStates = 0x10 | 0x20;

constexpr int64_t kIrqWaker = -1;
constexpr int64_t kSoftIrqWaker = -2;

bool IsListed(const google::protobuf::RepeatedField<uint32_t>& ids, uint32_t id) {
  return std::ranges::find(ids, id) != ids.end();
}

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
  }

  EventShape context;
  Event event = kOther;
  // The thread that is switched to, woken or born.
  int tid = kNoField, comm = kNoField;
  int previous_tid, previous_comm, previous_state;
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
    const v1::Target& target = host.stream->header.spec().target();
    thread.totals.stream = host.stream;
    thread.totals.tid = tid;
    thread.in_target =
        CoversEveryTask(target) || IsListed(target.pids(), tid) || IsListed(target.tids(), tid);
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
  if (is_first && !host.lost_rows) running = {previous_tid, host.first_ns};

  // Of the two threads in a switch one is the target's, and the idle thread never is.
  if (previous_tid != 0) {
    Thread& thread = ThreadOf(host, previous_tid, rows.text(row, columns.previous_comm));
    ThreadSchedule& totals = thread.totals;
    if (totals.pid == 0) {
      totals.pid = rows.value(row, columns.context.pid);
      thread.in_target |= IsListed(host.stream->header.spec().target().pids(), totals.pid);
    }
    thread.in_target |= next_tid == 0;
    if (running.tid == previous_tid && time_ns > running.since_ns) {
      totals.run_ns += time_ns - running.since_ns;
    }
    ++totals.switches;
    const uint64_t state = rows.value(row, columns.previous_state);
    if ((state & kBlockedStates) == 0) {
      ++totals.preemptions;
      thread.woken_ns = 0;
    } else if ((state & kDeadStates) != 0) {
      Retire(thread);
      host.threads.erase(previous_tid);
    }
  }
  if (next_tid != 0) {
    Thread& thread = ThreadOf(host, next_tid, rows.text(row, columns.comm));
    thread.in_target |= previous_tid == 0;
    const uint64_t woken_ns = std::exchange(thread.woken_ns, 0);
    if (woken_ns != 0 && woken_ns <= time_ns) thread.totals.delays_ns.Add(time_ns - woken_ns);
  }
  running = {next_tid, time_ns};
}

void Scheduling::AddWake(Host& host, const Columns& columns, const Rows& rows, size_t row) {
  Thread& thread = ThreadOf(host, rows.value(row, columns.tid), rows.text(row, columns.comm));
  // Where both are traced, sched_waking comes first, and only it is sure to be in the waker.
  const bool is_waking = columns.event == Columns::kWaking;
  if (std::exchange(thread.awaits_wakeup_event, is_waking) && !is_waking) return;
  thread.woken_ns = rows.time_ns(row);

  const uint64_t flags = rows.value(row, columns.context.flags);
  const uint32_t tid = rows.value(row, columns.context.tid);
  const int64_t key = (flags & (kInHardIrq | kInNmi)) != 0 ? kIrqWaker
                      : (flags & kInSoftIrq) != 0          ? kSoftIrqWaker
                                                           : int64_t{tid};
  const std::string_view comm = key == kIrqWaker       ? "[irq]"
                                : key == kSoftIrqWaker ? "[softirq]"
                                : key == 0             ? "<idle>"
                                                       : rows.text(row, columns.context.comm);
  Waker& waker = thread.totals.wakers[key];
  if (waker.comm != comm) waker.comm = comm;
  waker.tid = key > 0 ? tid : 0;
  ++waker.count;
}

void Scheduling::OnRows(const Rows& rows) {
  if (rows.schema.type() != kEventType || rows.begin == rows.end) return;
  const auto& columns = rows.schema.State<Columns>(this, rows.schema);
  Host& host = hosts_[rows.segment.stream().index];
  host.stream = &rows.segment.stream();
  if (host.first_ns == 0) host.first_ns = rows.time_ns(rows.begin);
  host.last_ns = std::max(host.last_ns, rows.time_ns(rows.end - 1));
  if (columns.event == Columns::kOther) return;
  for (size_t row = rows.begin; row < rows.end; ++row) {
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
  host.lost_rows = true;
  loss.has_cpu() ? void(host.cpus.erase(loss.cpu())) : host.cpus.clear();
  for (auto& [tid, thread] : host.threads) {
    thread.woken_ns = 0;
    thread.awaits_wakeup_event = false;
  }
}

void Scheduling::OnCleared(const StreamInfo& stream) {
  hosts_.erase(stream.index);
  std::erase_if(finished_, [&](const ThreadSchedule& thread) { return thread.stream == &stream; });
}

void Scheduling::Retire(Thread& thread) {
  if (thread.in_target) finished_.push_back(std::move(thread.totals));
}

Status Scheduling::Finish() {
  for (auto& [index, host] : hosts_) {
    for (const auto& [cpu, running] : host.cpus) {
      const auto thread = host.threads.find(running.tid);
      if (thread == host.threads.end() || host.last_ns < running.since_ns) continue;
      thread->second.totals.run_ns += host.last_ns - running.since_ns;
    }
    for (auto& [tid, thread] : host.threads) Retire(thread);
  }
  hosts_.clear();
  std::ranges::stable_sort(finished_, [](const ThreadSchedule& a, const ThreadSchedule& b) {
    return std::tie(b.run_ns, a.stream->index, a.tid) < std::tie(a.run_ns, b.stream->index, b.tid);
  });
  return OkStatus();
}

}  // namespace tracerd
