#include "lib/analysis/waits/wait_fold.h"

#include <algorithm>
#include <numeric>

#include "lib/base/clock.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/late_names.h"

namespace tracerd::inline analysis {
namespace {

using enum ThreadActivity;

// A thread's past explains the waits that its exit ends, and those for its children.
constexpr uint64_t kKeptAfterExitNs = 2 * kSecond;
constexpr uint64_t kRetryNs = 50 * kMillisecond;
constexpr int kMaxAncestors = 8;
constexpr size_t kMaxSpans = 20'000;
// A thread runs alone if no other has had a sample for this long.
constexpr uint64_t kAloneNs = 20 * kMillisecond;

size_t Index(ThreadActivity state) { return static_cast<size_t>(state); }

// Whoever ends a wait for a device or a signal to continue is not its cause.
bool IsEndedByItsCause(ThreadActivity state) {
  return state == kNetwork || state == kPipe || state == kLock || state == kChild ||
         state == kOther;
}

Step::Need NeedOf(const Step& step, bool serves_requests) {
  using enum WaitReason;
  if (step.lock != KnownLock::kNone) return Step::kHeldUp;
  switch (step.state) {
    case kNetwork:
    case kPipe:
      if (step.reason == kInput || step.reason == kPoll) return Step::kFedByAnother;
      return step.reason == kRequest ? Step::kIdle : Step::kHeldUp;
    case kLock:
      return step.reason == kFutex || step.reason == kSignal ? Step::kIdle : Step::kHeldUp;
    case kSleep:
      if (step.reason == kSignal) return Step::kIdle;
      return step.reason == kTimer && serves_requests ? Step::kHeldUp : Step::kSleeping;
    case kChild:
      return Step::kIdle;
    case kOther:
      return step.reason == kOutput ? Step::kHeldUp : Step::kIdle;
    default:
      return Step::kHeldUp;
  }
}

}  // namespace

uint64_t ThreadAccount::total_ns() const {
  return std::accumulate(ns.begin(), ns.end(), uint64_t{0});
}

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

GroupId WaitFold::GroupOf(const Rows& rows, size_t row, const ThreadAccount& thread) {
  const v1::TaskLabels& labels = rows.segment.labels(rows.value(row, LabelsField(rows.schema)));
  const auto [entry, is_new] =
      group_ids_.try_emplace(grouper_.GroupOf(labels, thread.pid, thread.tid), groups_.size());
  if (is_new) groups_.push_back(entry->first);
  return entry->second;
}

size_t WaitFold::ThreadOf(const Rows& rows, size_t row, const Fields& fields) {
  const uint32_t pid = rows.value(row, fields.pid), tid = rows.value(row, fields.tid);
  const std::string_view comm = rows.text(row, fields.comm);
  const StreamInfo& info = rows.segment.stream();
  const auto [entry, is_new] = streams_[info.index].threads.try_emplace(tid, threads_.size());
  if (is_new) {
    const auto command = FindNumber(rows.segment.grant().properties(), kCommandPidProperty);
    accounts_.push_back({.host = info.host, .pid = pid, .tid = tid, .is_command = command == tid});
    threads_.push_back({.stream = info.index, .past = std::make_unique<ThreadPast>()});
  }
  ThreadAccount& account = accounts_[entry->second];
  if (!comm.empty()) account.comm = comm;
  // The last rows of a thread can come when nothing is known of its process any more.
  if (!grouper_.empty() && (is_new || rows.value(row, LabelsField(rows.schema)) != 0)) {
    account.group = GroupOf(rows, row, account);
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
      AddTimedOut(ThreadOf(rows, row, fields));
      const auto woken = stream.threads.find(rows.value(row, fields.woken_tid));
      if (woken == stream.threads.end()) continue;
      threads_[woken->second].woken_from =
          table_.AddStack(rows.segment, rows.value(row, fields.stack));
    }
  }
}

void WaitFold::AddTime(const Rows& rows, size_t row, const Fields& fields) {
  const size_t thread = ThreadOf(rows, row, fields);
  accounts_[thread].ns[Index(ActivityNamed(rows.text(row, fields.state)))] +=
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
  const size_t index = ThreadOf(rows, row, fields);
  threads_[index].born_ns = std::max(rows.value(row, fields.end), stream.start_ns);
  accounts_[index].born_ns = threads_[index].born_ns - stream.start_ns;
  const auto parent = stream.threads.find(rows.value(row, fields.by_tid));
  if (parent != stream.threads.end()) threads_[index].parent = parent->second;
}

void WaitFold::AddRow(const Rows& rows, size_t row, const Fields& fields) {
  const WaitReason reason = WaitReasonNamed(rows.text(row, fields.reason));
  if (reason == WaitReason::kBirth) return AddBirth(rows, row, fields);
  Stream& stream = streams_[rows.segment.stream().index];
  const size_t thread = ThreadOf(rows, row, fields);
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

void WaitFold::Classify(Wait& wait) {
  Step& step = wait.step;
  if (step.stack) {
    const auto [place, is_new] = places_.try_emplace(*step.stack);
    if (is_new) {
      if (const std::optional<size_t> own = OwnFrameOf(table_, *step.stack)) {
        place->second.function = table_.frame(table_.stack(*step.stack).frames[*own]).function();
      }
      place->second.lock = KnownLockOf(table_, *step.stack);
      place->second.is_join = IsJoin(table_, *step.stack);
    }
    step.function = place->second.function;
    const bool may_be_lock =
        step.state == kLock || step.state == kSleep || step.state == kOther || step.state == kChild;
    if (may_be_lock && step.reason != WaitReason::kTimer) step.lock = place->second.lock;
    if (step.lock != KnownLock::kNone) {
      step.state = kLock;
    } else if (step.reason == WaitReason::kFutex && place->second.is_join) {
      step.state = kChild;
    }
  }
  Thread& thread = threads_[wait.thread];
  thread.serves_requests |= step.reason == WaitReason::kRequest;
  step.need = NeedOf(step, thread.serves_requests);
}

// What the waker was doing. Before the waker was born, its parent answers for it.
void WaitFold::Follow(const Wait& wait, ChainTimes& times) {
  const bool is_sample = wait.weight_ns > wait.end_ns - wait.start_ns;
  uint64_t end_ns = wait.end_ns;
  std::optional<size_t> index = wait.waker;
  for (int i = 0; i < kMaxAncestors && index && index != wait.thread && end_ns > wait.start_ns;
       ++i) {
    const Thread& waker = threads_[*index];
    if (waker.past == nullptr) break;
    const uint64_t start_ns = std::clamp(waker.born_ns, wait.start_ns, end_ns);
    const ChainId running = chains_.Join(chains_.Add(BareStep(*index, kRunning)));
    is_sample ? waker.past->Estimate(start_ns, end_ns, accounts_[wait.thread].tid, running, times)
              : waker.past->Explain(start_ns, end_ns, running, times);
    end_ns = start_ns;
    index = waker.parent;
  }
  if (end_ns > wait.start_ns) times[Chains::kEnd] += static_cast<double>(end_ns - wait.start_ns);
}

void WaitFold::Add(const Wait& wait) {
  const StepId step = chains_.Add(wait.step);
  const std::optional<StackId> woken_from =
      wait.waker ? std::exchange(threads_[wait.thread].woken_from, std::nullopt) : std::nullopt;
  const auto weight_ns = static_cast<double>(wait.weight_ns);
  ChainTimes times;
  if (wait.waker && wait.end_ns > wait.start_ns) {
    ChainTimes meanwhile;
    Follow(wait, meanwhile);
    const double scale = weight_ns / static_cast<double>(wait.end_ns - wait.start_ns);
    for (const auto& [chain, ns] : meanwhile) {
      // A wait for a child only hands the work over, and so is no step.
      const bool hands_over = wait.step.state == kChild && chain != Chains::kEnd;
      times[hands_over ? chain : chains_.Join(step, chain, woken_from)] += ns * scale;
    }
  } else {
    times[chains_.Join(step)] = weight_ns;
  }
  Count(wait, step, times);
}

void WaitFold::Count(const Wait& wait, StepId step, const ChainTimes& times) {
  ThreadAccount& account = accounts_[wait.thread];
  Thread& thread = threads_[wait.thread];
  const bool is_running = wait.step.state == kRunning;
  const bool is_sample = is_running || wait.weight_ns > wait.end_ns - wait.start_ns;
  if (thread.past != nullptr && is_sample) {
    thread.past->AddSample(wait.end_ns, wait.waker ? accounts_[*wait.waker].tid : 0, is_running,
                           times);
  } else if (thread.past != nullptr) {
    thread.past->AddWait(wait.start_ns, wait.end_ns, times);
  }
  account.listed_ns[Index(wait.step.state)] += wait.weight_ns;
  step_times_[step].all_ns += wait.weight_ns;
  if (is_sample) step_times_[step].sampled_ns += wait.weight_ns;
  if (is_running) CountRunning(wait, step);

  double working_ns = 0;
  for (const auto& [chain, ns] : times) {
    if (account.is_command) command_[chain] += ns;
    const Step::Need root_need = chains_.root(chain).need;
    const bool is_fed = root_need == Step::kHeldUp || root_need == Step::kSleeping;
    if (wait.step.need == Step::kHeldUp || (wait.step.need == Step::kFedByAnother && is_fed)) {
      working_[chain] += ns;
      working_ns += ns;
    }
  }
  const bool is_working = 2 * working_ns >= static_cast<double>(wait.weight_ns);
  if (keeps_details_) KeepDetails(wait, step, times, is_working);
  if (is_working) return;
  account.idle_ns += wait.weight_ns;
  if (account.idle_step == step) {
    thread.idle_lead_ns += wait.weight_ns;
  } else if (thread.idle_lead_ns >= wait.weight_ns) {
    thread.idle_lead_ns -= wait.weight_ns;
  } else {
    account.idle_step = step;
    thread.idle_lead_ns = wait.weight_ns - thread.idle_lead_ns;
  }
}

void WaitFold::CountRunning(const Wait& sample, StepId step) {
  auto& [last, before] = streams_[threads_[sample.thread].stream].last_running;
  if (last.first != sample.thread) before = last;
  last = {sample.thread, sample.end_ns};
  const bool is_alone = before.second + kAloneNs < sample.end_ns;
  (is_alone ? step_times_[step].alone_ns : side_by_side_ns_) += sample.weight_ns;
}

// Each is added after the one that holds its mutex.
void WaitFold::AddOpenWaits() {
  if (open_waits_.empty()) return;
  std::vector<Wait> waits = std::exchange(open_waits_, {});
  absl::flat_hash_map<size_t, Wait*> left;
  for (Wait& wait : waits) {
    // A mutex's holder may have had no row before this one.
    const auto& known = streams_[threads_[wait.thread].stream].threads;
    if (const auto holder = known.find(wait.step.by_tid); holder != known.end()) {
      wait.waker = holder->second;
      wait.step.by_comm.clear();
    }
    // The same thread again is from a later snapshot.
    if (Wait* earlier = std::exchange(left[wait.thread], &wait)) Add(*earlier);
  }
  for (const Wait& first : waits) {
    std::vector<Wait*> path;
    for (std::optional<size_t> next = first.thread; next && left.contains(*next);) {
      path.push_back(left.extract(*next).mapped());
      next = path.back()->waker;
    }
    if (path.empty()) continue;
    const auto cycle = std::ranges::find_if(
        path, [&](const Wait* wait) { return wait->thread == path.back()->waker; });
    AddDeadlock({cycle, path.end()});
    path.erase(cycle, path.end());
    for (; !path.empty(); path.pop_back()) Add(*path.back());
  }
}

void WaitFold::AddDeadlock(std::span<Wait* const> cycle) {
  std::vector<StepId> steps;
  for (Wait* wait : cycle) {
    wait->step.is_deadlocked = true;
    // Threads of one name at one place must still be told apart.
    wait->step.detail = std::to_string(wait->step.tid);
    steps.push_back(chains_.Add(wait->step));
  }
  for (size_t first = 0; first < cycle.size(); ++first) {
    ChainId chain = Chains::kEnd;
    for (size_t i = std::min(cycle.size(), Chains::kMaxSteps); i-- > 0;) {
      chain = chains_.Join(steps[(first + i) % steps.size()], chain);
    }
    Count(*cycle[first], steps[first], {{chain, static_cast<double>(cycle[first]->weight_ns)}});
  }
}

void WaitFold::KeepDetails(const Wait& wait, StepId step, const ChainTimes& times,
                           bool is_working) {
  costs_[{wait.step.comm, wait.step.state, wait.step.stack.value_or(no_stack_), step,
          is_working}] += {.samples = 1, .weight = wait.weight_ns};
  if (wait.end_ns - wait.start_ns <= shortest_span_ns_ || times.empty()) return;
  const uint64_t zero_ns = streams_[threads_[wait.thread].stream].start_ns;
  const auto most = std::ranges::max_element(times, {}, &ChainTimes::value_type::second);
  spans_.push_back({wait.thread, wait.waker, wait.start_ns - zero_ns, wait.end_ns - zero_ns, step,
                    most->first, is_working});
  if (spans_.size() < kMaxSpans) return;
  const auto length = [](const WaitSpan& span) { return span.end_ns - span.start_ns; };
  std::ranges::nth_element(spans_, spans_.begin() + kMaxSpans / 2, std::greater(), length);
  shortest_span_ns_ = length(spans_[kMaxSpans / 2]);
  spans_.resize(kMaxSpans / 2);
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
  side_by_side_ns_ = shortest_span_ns_ = about_.lost = 0;
  about_.lost_more = false;
}

// The kernel's totals are exact, so what the samples lack or overstate is made good.
Status WaitFold::Finish() {
  for (size_t thread = 0; thread < threads_.size(); ++thread) AddTimedOut(thread);
  AddOpenWaits();
  for (size_t thread = 0; thread < accounts_.size(); ++thread) {
    ThreadAccount& account = accounts_[thread];
    for (const ThreadActivity state : {kRunning, kRunqueue, kThrottled}) {
      const uint64_t exact_ns = account.ns[Index(state)];
      const double missing_ns =
          static_cast<double>(exact_ns) -
          static_cast<double>(std::exchange(account.listed_ns[Index(state)], exact_ns));
      if (missing_ns == 0) continue;
      const ChainId chain = chains_.Join(chains_.Add(BareStep(thread, state)));
      working_[chain] += missing_ns;
      if (account.is_command) command_[chain] += missing_ns;
    }
  }
  about_.duration_ns = elapsed_ns();
  return status_;
}

const ChainTimes* WaitFold::critical_path() const {
  const bool has_ended = std::ranges::any_of(accounts_, [](const ThreadAccount& account) {
    return account.is_command && account.has_exited;
  });
  return has_ended ? &command_ : nullptr;
}

bool WaitFold::IsEstimated(ChainId chain) const {
  constexpr uint64_t kLittle = 20;
  for (; chain != Chains::kEnd; chain = chains_.link(chain).next) {
    const auto times = step_times_.find(chains_.link(chain).step);
    if (times != step_times_.end() && times->second.sampled_ns > times->second.all_ns / kLittle) {
      return true;
    }
  }
  return false;
}

double WaitFold::ShareAlone(StepId step) const {
  const auto times = step_times_.find(step);
  if (times == step_times_.end() || side_by_side_ns_ <= times->second.all_ns / 10) return 0;
  return static_cast<double>(times->second.alone_ns) /
         static_cast<double>(std::max<uint64_t>(times->second.all_ns, 1));
}

std::vector<Profile> WaitFold::Profiles(const std::set<StepId>& blamed) const {
  std::vector<Profile> profiles;
  for (const bool with_idle : {false, true}) {
    Profile& profile = profiles.emplace_back(about_);
    profile.table = &table_;
    profile.event =
        fmt::format("{} time, {} idle waits", kWallEvent, with_idle ? "with" : "without");
    profile.weight_is_ns = profile.off_cpu = true;
    for (const auto& [key, cost] : costs_) {
      const auto& [comm, state, stack, step, is_working] = key;
      if (!is_working && !with_idle && !blamed.contains(step)) continue;
      const std::string task = fmt::format("{}: {}", comm, ActivityName(state));
      if (profile.tasks.empty() || profile.tasks.back().comm != task) {
        profile.tasks.push_back({.comm = task});
      }
      profile.entries.push_back({stack, static_cast<uint32_t>(profile.tasks.size() - 1), cost});
      profile.total += cost;
    }
  }
  return profiles;
}

uint64_t WaitFold::elapsed_ns() const {
  uint64_t longest_ns = 0;
  for (const auto& [index, stream] : streams_) {
    longest_ns = std::max(longest_ns, stream.end_ns - stream.start_ns);
  }
  return longest_ns;
}

}  // namespace tracerd::inline analysis
