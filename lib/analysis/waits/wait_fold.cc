// The part of WaitFold that turns rows into threads and waits.
#include "lib/analysis/waits/wait_fold.h"

#include <algorithm>

#include "lib/base/clock.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/late_names.h"

namespace tracerd::inline analysis {
namespace {

using enum ThreadActivity;

// A thread's past explains the waits that its exit ends, and those for its children.
constexpr uint64_t kKeptAfterExitNs = 2 * kSecond;
constexpr uint64_t kRetryNs = 50 * kMillisecond;

// Whoever ends a wait for a device or a signal to continue is not its cause.
bool IsEndedByItsCause(ThreadActivity state) {
  return state == kNetwork || state == kPipe || state == kLock || state == kChild ||
         state == kOther;
}

}  // namespace

struct WaitFold::Fields {
  explicit Fields(const RowSchema& schema)
      : pid(schema.Field("pid")),
        tid(schema.Field("tid")),
        comm(schema.Field("comm")),
        state(schema.Field("state")),
        ns(schema.Field("ns")),
        period(schema.Field("period")),
        stack(schema.Field("stack")),
        reason(schema.Field("reason")),
        start(schema.Field("start_ns")),
        end(schema.Field("end_ns")),
        open(schema.Field("open")),
        by_pid(schema.Field("by_pid")),
        by_tid(schema.Field("by_tid")),
        by_comm(schema.Field("by_comm")),
        object(schema.Field("object")),
        detail(schema.Field("detail")),
        woken_tid(schema.Field("woken_tid")) {}
  int pid, tid, comm, state, ns, period, stack, reason, start, end, open, by_pid, by_tid, by_comm,
      object, detail, woken_tid;
};

void WaitFold::OnHeader(const StreamInfo& stream) {
  const v1::Header& header = stream.header;
  const std::string& name = stream.host.empty() ? header.host().name() : stream.host;
  if (!name.empty() && std::ranges::count(about_.host_names, name) == 0) {
    about_.host_names.push_back(name);
  }
  if (about_.wall_start_ns != 0) return;
  about_.wall_start_ns = header.start_ns() + header.wall_offset_ns();
  about_.target = DescribeTarget(header.spec().target());
  const auto& command = header.spec().target().command();
  about_.command.assign(command.begin(), command.end());
}

// A flight recorder's rows, or a window's, begin long after the session did. The first of them
// cover one reading.
WaitFold::Stream& WaitFold::StreamAt(const Rows& rows, size_t row) {
  Stream& stream = streams_[rows.segment.stream().index];
  const uint64_t time_ns = rows.time_ns(row);
  if (!std::exchange(stream.has_rows, true)) {
    const uint64_t reading_ns = std::max(rows.segment.spec().waits().interval_ns(), kSecond);
    const uint64_t session_ns = std::min(time_ns, rows.segment.stream().header.start_ns());
    stream.start_ns = (time_ns - session_ns) / 2 > reading_ns ? time_ns - reading_ns : session_ns;
  }
  stream.end_ns = std::max({stream.end_ns, stream.start_ns, time_ns});
  for (; !stream.exited.empty() && stream.exited.front().first + kKeptAfterExitNs < time_ns;
       stream.exited.pop_front()) {
    threads_[stream.exited.front().second].past.reset();
  }
  return stream;
}

GroupId WaitFold::GroupNamed(TaskGroup group) {
  if (!group_ids_.contains(group) && !group_room_.Take()) group.assign(group.size(), kOtherName);
  const auto [entry, is_new] = group_ids_.try_emplace(std::move(group), groups_.size());
  if (is_new) groups_.push_back(entry->first);
  return entry->second;
}

size_t WaitFold::OtherThreads(const StreamInfo& info) {
  std::optional<size_t>& others = streams_[info.index].others;
  if (others) return *others;
  const size_t keys = grouper_.keys().size();
  accounts_.push_back({.host = info.host,
                       .comm = kOtherName,
                       .group = keys == 0 ? 0 : GroupNamed(TaskGroup(keys, kOtherName))});
  threads_.push_back({.stream = info.index});
  return others.emplace(threads_.size() - 1);
}

std::optional<size_t> WaitFold::ThreadOf(const Rows& rows, size_t row, const Fields& fields) {
  const uint32_t pid = rows.value(row, fields.pid), tid = rows.value(row, fields.tid);
  const std::string_view comm = rows.text(row, fields.comm);
  const StreamInfo& info = rows.segment.stream();
  const auto [entry, is_new] = streams_[info.index].threads.try_emplace(tid, threads_.size());
  if (is_new && !thread_room_.Take()) {
    streams_[info.index].threads.erase(entry);
    return std::nullopt;
  }
  if (is_new) {
    const auto command = FindNumber(rows.segment.grant().properties(), kCommandPidProperty);
    accounts_.push_back({.host = info.host, .pid = pid, .tid = tid, .is_command = command == tid});
    threads_.push_back({.stream = info.index, .past = std::make_unique<ThreadPast>()});
  }
  ThreadAccount& account = accounts_[entry->second];
  if (!comm.empty()) account.comm = comm;
  if (grouper_.empty()) return entry->second;
  // The last rows of a thread can come when nothing is known of its process any more.
  if (const uint64_t labels = rows.value(row, LabelsField(rows.schema)); is_new || labels != 0) {
    account.group =
        GroupNamed(grouper_.GroupOf(rows.segment.labels(labels), account.pid, account.tid));
  }
  return entry->second;
}

void WaitFold::OnRows(const Rows& rows) {
  const std::string& type = rows.schema.type();
  if (type == kLateNameType) {
    const int nameless = rows.schema.Field("frame"), named = rows.schema.Field("named");
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const FrameId frame = table_.AddFrame(rows.segment, rows.value(row, nameless));
      table_.Rename(frame, table_.AddFrame(rows.segment, rows.value(row, named)));
    }
  }
  if (type != kThreadTimeType && type != kWaitType && type != kWakeupType) return;
  status_.Update(grouper_.Check(rows.schema));
  const auto& fields = rows.schema.State<Fields>(&chains_, rows.schema);
  if (keeps_details_) no_stack_ = table_.AddStack(rows.segment, 0);
  for (size_t row = rows.begin; row < rows.end; ++row) {
    Stream& stream = StreamAt(rows, row);
    if (type == kThreadTimeType) {
      AddTime(rows, row, fields);
    } else if (type == kWaitType) {
      AddRow(rows, row, fields);
    } else {
      if (const std::optional<size_t> waker = ThreadOf(rows, row, fields)) AddTimedOut(*waker);
      const auto woken = stream.threads.find(rows.value(row, fields.woken_tid));
      if (woken == stream.threads.end()) continue;
      threads_[woken->second].woken_from =
          table_.AddStack(rows.segment, rows.value(row, fields.stack));
    }
  }
}

void WaitFold::AddTime(const Rows& rows, size_t row, const Fields& fields) {
  const std::optional<size_t> own = ThreadOf(rows, row, fields);
  const size_t thread = own ? *own : OtherThreads(rows.segment.stream());
  accounts_[thread].ns[IndexOf(ActivityNamed(rows.text(row, fields.state)))] +=
      rows.value(row, fields.ns);
}

void WaitFold::AddBirth(const Rows& rows, size_t row, const Fields& fields) {
  Stream& stream = streams_[rows.segment.stream().index];
  const uint32_t tid = rows.value(row, fields.tid);
  stream.enders.erase(tid);
  if (const auto known = stream.threads.find(tid);
      known != stream.threads.end() && accounts_[known->second].has_exited) {
    stream.threads.erase(known);
  }
  const std::optional<size_t> born = ThreadOf(rows, row, fields);
  if (!born) return;
  const size_t index = *born;
  threads_[index].born_ns = std::max(rows.value(row, fields.end), stream.start_ns);
  accounts_[index].born_ns = threads_[index].born_ns - stream.start_ns;
  const auto parent = stream.threads.find(rows.value(row, fields.by_tid));
  if (parent != stream.threads.end()) threads_[index].parent = parent->second;
}

void WaitFold::AddRow(const Rows& rows, size_t row, const Fields& fields) {
  const WaitReason reason = WaitReasonNamed(rows.text(row, fields.reason));
  if (reason == WaitReason::kBirth) return AddBirth(rows, row, fields);
  Stream& stream = streams_[rows.segment.stream().index];
  const std::optional<size_t> waiter = ThreadOf(rows, row, fields);
  if (!waiter) return;
  const size_t thread = *waiter;
  if (reason == WaitReason::kExit) {
    accounts_[thread].has_exited = true;
    stream.exited.emplace_back(rows.time_ns(row), thread);
    if (rows.value(row, fields.by_tid) != 0) stream.enders[accounts_[thread].pid] = thread;
    return;
  }
  Wait wait{.thread = thread,
            .start_ns = rows.value(row, fields.start),
            .end_ns = rows.value(row, fields.end),
            .weight_ns = rows.value(row, fields.period),
            .step = BareStep(thread, ActivityNamed(rows.text(row, fields.state)))};
  if (wait.end_ns < std::max(wait.start_ns, stream.start_ns)) return;
  if (wait.start_ns < stream.start_ns) {
    wait.start_ns = stream.start_ns;
    wait.weight_ns = wait.end_ns - wait.start_ns;
  }
  Step& step = wait.step;
  step.reason = reason;
  if (const uint64_t stack = rows.value(row, fields.stack); stack != 0) {
    step.stack = table_.AddStack(rows.segment, stack);
  }
  // Each client has a port of its own, which would make a step of each connection.
  if (reason != WaitReason::kRequest) step.object = rows.text(row, fields.object);
  step.detail = rows.text(row, fields.detail);
  const auto other = stream.threads.find(rows.value(row, fields.by_tid));
  if (IsEndedByItsCause(step.state) && other != stream.threads.end()) {
    // Whichever thread of a process is the last to go wakes its parent.
    const auto ender = stream.enders.find(accounts_[other->second].pid);
    wait.waker = ender != stream.enders.end() ? ender->second : other->second;
  } else if (IsEndedByItsCause(step.state) || step.state == kRunqueue) {
    step.by_comm = rows.text(row, fields.by_comm);
    step.by_pid = rows.value(row, fields.by_pid);
    step.by_tid = rows.value(row, fields.by_tid);
  }
  Classify(wait);
  if (step.state > kThrottled) JoinTimedOut(wait);
  if (rows.value(row, fields.open) != 0) return open_waits_.push_back(std::move(wait));
  // A wait that ended earlier can come in the middle of one reading's open waits.
  if (!open_waits_.empty() && wait.end_ns > open_waits_.back().end_ns) AddOpenWaits();
  const bool has_timed_out = step.lock != KnownLock::kNone && !wait.waker && step.by_comm.empty();
  if (has_timed_out && wait.weight_ns <= wait.end_ns - wait.start_ns) {
    threads_[thread].timed_out = std::make_unique<Wait>(std::move(wait));
  } else {
    Add(wait);
  }
}

// PostgreSQL, Java and Python wake now and then while they wait for a lock. Only the last of those
// waits has a waker, which answers for them all.
void WaitFold::JoinTimedOut(Wait& wait) {
  std::unique_ptr<Wait>& earlier = threads_[wait.thread].timed_out;
  if (earlier == nullptr) return;
  const bool goes_on =
      earlier->step.lock == wait.step.lock && earlier->step.function == wait.step.function &&
      wait.start_ns - earlier->end_ns < kRetryNs && earlier->end_ns <= wait.start_ns &&
      wait.weight_ns <= wait.end_ns - wait.start_ns;
  if (!goes_on) return AddTimedOut(wait.thread);
  wait.start_ns = earlier->start_ns;
  wait.weight_ns += std::exchange(earlier, nullptr)->weight_ns;
}

void WaitFold::AddTimedOut(size_t thread) {
  if (const auto wait = std::exchange(threads_[thread].timed_out, nullptr)) Add(*wait);
}

Step WaitFold::BareStep(size_t thread, ThreadActivity state) const {
  const ThreadAccount& account = accounts_[thread];
  return {.host = account.host,
          .group = account.group,
          .comm = account.comm,
          .state = state,
          .pid = account.pid,
          .tid = account.tid};
}

void WaitFold::OnLoss(const StreamInfo& /*stream*/, const v1::Loss& loss) {
  about_.lost += loss.count();
  about_.lost_more |= !loss.has_count();
}

void WaitFold::OnCleared(const StreamInfo& /*stream*/) {
  streams_.clear();
  accounts_.clear();
  threads_.clear();
  open_waits_.clear();
  command_.clear();
  working_.clear();
  step_times_.clear();
  spans_.clear();
  costs_.clear();
  thread_room_.Clear();
  cost_room_.Clear();
  side_by_side_ns_ = shortest_span_ns_ = about_.lost = 0;
  about_.lost_more = false;
}

}  // namespace tracerd::inline analysis
