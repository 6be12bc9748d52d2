#include "daemon/kernel/waits/wait_reader.h"

#include <absl/time/clock.h>

#include <bit>
#include <cstring>

#include "daemon/kernel/perf/sample_hook.h"
#include "daemon/kernel/waits/open_waits.h"
#include "daemon/policy/permissions.h"
#include "lib/perf/perf_attr.h"
#include "lib/stream/schema.h"

namespace tracerd::inline kernel_waits {
namespace {

// A record is stamped before its stack is copied; this also allows for an interrupt.
constexpr uint64_t kSlackNs = kMillisecond;
constexpr uint64_t kDrainPeriodNs = 50 * kMillisecond;
// The stacks of open waits are read this many at a time, so that they fit the worker's queue.
constexpr size_t kOpenWaitsAtOnce = 128;

static_assert(offsetof(wait_record, time_ns) == offsetof(syscall_record, time_ns) &&
              offsetof(stack_record, time_ns) == offsetof(syscall_record, time_ns) &&
              offsetof(thread_record, time_ns) == offsetof(syscall_record, time_ns));

// What `bytes` lacks of a Record is zero.
template <typename Record>
Record Copied(std::string_view bytes) {
  Record record{};
  std::memcpy(&record, bytes.data(), std::min(bytes.size(), sizeof(record)));
  return record;
}

wait_settings SettingsFor(const Caller& caller, const WaitRequest& request) {
  const StackOptions::Unwind unwind = request.stacks.unwind;
  const bool copies = unwind == StackOptions::kAuto || unwind == StackOptions::kCfi;
  return {.stack_bytes =
              copies ? std::min<uint32_t>(request.stacks.stack_bytes, WAIT_MAX_STACK_BYTES) : 0,
          .blames = request.blames,
          .lists_waits = request.lists_waits,
          .lists_preemptions = request.lists_preemptions,
          .kernel_stacks = PermissionsOf(caller).see_kernel_addresses,
          .user_chains = unwind == StackOptions::kAuto || unwind == StackOptions::kFramePointers};
}

// Rings that hold an eighth of a second of samples.
PerfRequest ClockRequest(const WaitRequest& request) {
  PerfRequest clock{
      .mappings = TaskTable::kCodeMappings, .may_widen = true, .spares_switches = true};
  clock.always_checks_tasks = true;
  if (request.frequency == 0) return clock;
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  attr.freq = true;
  attr.sample_freq = request.frequency;
  attr.sample_type |= PERF_SAMPLE_PERIOD;
  RequestStacks(request.stacks, attr);
  const uint64_t sample_bytes = std::max<uint64_t>(attr.sample_stack_user, kKiB);
  clock.events = {{.name = "cpu-clock", .attr = attr}};
  clock.default_total_bytes = 128 * kMiB;
  clock.max_bytes =
      std::clamp(std::bit_ceil(request.frequency * sample_bytes / 4), kMiB, 16 * kMiB);
  clock.min_bytes = kMiB;
  return clock;
}

}  // namespace

StatusOr<std::unique_ptr<WaitReader>> WaitReader::Open(const SourceContext& context,
                                                       const WaitRequest& request, WaitSink& sink,
                                                       StackRowWriter& writer) {
  if (!context.target.cpus.empty()) {
    return Invalid("a thread can come back on any CPU, so its waits cannot be kept to some");
  }
  std::unique_ptr<WaitReader> reader(new WaitReader(context, request, sink));
  ASSIGN_OR_RETURN(reader->programs_,
                   WaitPrograms::Load(context, SettingsFor(context.caller, request)));
  const int ring_fd = reader->programs_->ring_fd();
  ASSIGN_OR_RETURN(reader->ring_, RecordRing::Map(ring_fd, reader->programs_->ring_bytes()));
  RETURN_IF_ERROR(reader->wakeup_.Watch(ring_fd));
  if (request.lists_waits) {
    ASSIGN_OR_RETURN(reader->clock_, PerfReader::Open(context, ClockRequest(request)));
  }
  Properties* properties = context.grant.mutable_properties();
  SetProperty(properties, "method", "bpf");
  SetProperty(
      properties, "buffer_bytes",
      FindNumber(*properties, "buffer_bytes").value_or(0) + reader->programs_->ring_bytes());
  if (request.lists_waits) RETURN_IF_ERROR(reader->OpenStacks(writer));
  return reader;
}

Status WaitReader::OpenStacks(StackRowWriter& writer) {
  if (request_.frequency != 0) {
    SetProperty(context_.grant.mutable_properties(), "frequency",
                uint64_t{clock_->attr(0).sample_freq});
  }
  ASSIGN_OR_RETURN(worker_, StackWorker::Create(context_, request_.stacks, writer));
  std::shared_ptr<SampleHook> hook = clock_->hook();
  if (hook == nullptr) hook = std::make_shared<SampleHook>();
  RETURN_IF_ERROR(hook->ServeRawSystemCalls(programs_->next_program_fd(), programs_->ring_fd()));
  worker_->Follow(context_, *clock_, std::move(hook));
  joiner_.emplace(worker_->queue().capacity_bytes(),
                  [this](const detailed_wait& wait, const StackView* stack, bool open) {
                    SampleRow row = Stamped(samples_.OfWait(wait, stack));
                    if (!Withholds(row.sample.pid)) sink_.OnWait(std::move(row), wait, open);
                  });
  return OkStatus();
}

Status WaitReader::Start() {
  RETURN_IF_ERROR(programs_->Attach());
  if (request_.frequency != 0) RETURN_IF_ERROR(clock_->Start());
  return programs_->ListThreads(/*open_waits=*/false).status();
}

Status WaitReader::Pause() {
  Status stopped = StopRecording();
  programs_->Detach();
  return stopped;
}

Status WaitReader::StopRecording() {
  programs_->StopRecording();
  if (request_.frequency != 0) RETURN_IF_ERROR(clock_->Pause());
  CatchUp();
  if (joiner_) joiner_->ForgetUnless([](uint64_t /*serial*/) { return false; });
  return OkStatus();
}

void WaitReader::Stop(v1::Totals& totals) {
  if (is_recording()) StopRecording().IgnoreError();
  ReportLosses();
  if (worker_ == nullptr) return;
  clock_->Stop(*this, totals);
  worker_->Finish(reached_ns_);
  worker_->AddTotals(totals);
}

void WaitReader::AddWakeups(std::vector<int>& fds) const {
  fds.push_back(wakeup_.fd());
  if (clock_ != nullptr) clock_->AddWakeups(fds);
}

uint64_t WaitReader::Drain(uint64_t now_ns) {
  wakeup_.Clear();
  const bool is_through = PassOnUntil(now_ns - kSlackNs, /*force=*/false);
  ReportLosses();
  const bool is_urgent = !is_through || ring_->is_crowded();
  const uint64_t next_ns = now_ns + (is_urgent ? kSlackNs : kDrainPeriodNs);
  if (worker_ == nullptr) return next_ns;
  return std::min({next_ns, clock_due_ns_, worker_->SendIfDue(now_ns, reached_ns_)});
}

// A stack needs the mappings as they were at its time, and the clock's samples come in between.
bool WaitReader::PassOnUntil(uint64_t time_ns, bool force) {
  const auto reach = [&](uint64_t next_ns) {
    if (clock_ != nullptr) {
      clock_due_ns_ = clock_->Drain(next_ns, *this);
      if (clock_->watermark_ns() < next_ns && !force) return false;
    }
    reached_ns_ = std::max(reached_ns_, next_ns);
    return true;
  };
  ring_->Refresh();
  std::string_view bytes;
  while (!(bytes = ring_->Front(time_ns)).empty() && reach(Copied<wait_record>(bytes).time_ns)) {
    PassOn(bytes, ring_->Pop());
  }
  ring_->Release();
  return bytes.empty() && reach(time_ns);
}

void WaitReader::CatchUp() {
  constexpr int kAttempts = 20;
  const uint64_t now_ns = NowNs();
  for (int attempt = 1; attempt <= kAttempts; ++attempt) {
    absl::SleepFor(absl::Nanoseconds(kSlackNs));
    if (PassOnUntil(now_ns, /*force=*/attempt == kAttempts)) return;
  }
}

void WaitReader::PassOn(std::string_view bytes, std::span<const uint64_t> capture) {
  const uint32_t kind = Copied<syscall_tag>(bytes).kind;
  if (kind == RECORD_THREAD_EXIT || kind == RECORD_THREAD_GONE) {
    const auto account = Copied<thread_record>(bytes);
    if (joiner_) joiner_->Forget(account.thread.serial);
    if (!Withholds(account.thread.task.pid)) sink_.OnAccount(account);
    return;
  }
  if (kind == RECORD_WAIT) {
    const auto wait = Copied<detailed_wait>(bytes);
    known_.insert(wait.wait.serial);
    return joiner_->OnWait(wait);
  }
  const StackView stack{reinterpret_cast<const stack_record*>(bytes.data()),
                        bytes.substr(sizeof(stack_record)), capture};
  known_.insert(stack.record->serial);
  if (kind == RECORD_STACK_OF_WAKER) {
    if (Withholds(stack.record->task.pid)) return;
    sink_.OnWaker(Stamped(samples_.OfStack(stack)), static_cast<pid_t>(stack.record->woken_tid));
  } else if (kind == RECORD_STACK_AFTER) {
    joiner_->OnStackAfter(stack);
  } else {
    // Load the mappings now if they are unknown, since the process may exit soon after it wakes.
    clock_->tasks().Space(static_cast<pid_t>(stack.record->task.pid));
    joiner_->OnStackBefore(stack);
  }
}

Status WaitReader::Read(bool open_waits) {
  if (!is_recording()) return OkStatus();
  ASSIGN_OR_RETURN(const std::string records,
                   programs_->ListThreads(open_waits && worker_ != nullptr));
  std::vector<detailed_wait> waits;
  for (std::string_view rest = records; rest.size() >= sizeof(thread_record);) {
    const bool is_wait = Copied<syscall_tag>(rest).kind == RECORD_WAIT;
    if (is_wait) {
      wait_record& wait = waits.emplace_back(Copied<detailed_wait>(rest)).wait;
      wait.weight_ns = wait.time_ns - wait.start_ns;
      const bool is_listed = wait.state > STATE_THROTTLED || request_.lists_preemptions;
      if (!is_listed || wait.time_ns <= wait.start_ns) waits.pop_back();
    } else {
      const auto account = Copied<thread_record>(rest);
      known_.insert(account.thread.serial);
      if (!Withholds(account.thread.task.pid)) sink_.OnAccount(account);
    }
    rest.remove_prefix(
        std::min(rest.size(), is_wait ? sizeof(detailed_wait) : sizeof(thread_record)));
  }
  if (open_waits) {
    CatchUp();
    for (size_t first = 0; first < waits.size(); first += kOpenWaitsAtOnce) {
      if (first != 0) SendGathered();
      PassOnOpen(std::span(waits).subspan(first, std::min(kOpenWaitsAtOnce, waits.size() - first)));
    }
  }
  // A thread that the caller may no longer trace leaves without a record.
  if (joiner_) {
    joiner_->ForgetUnless([this](uint64_t serial) {
      return known_.contains(serial) || known_before_.contains(serial);
    });
  }
  known_before_ = std::exchange(known_, {});
  return OkStatus();
}

void WaitReader::PassOnOpen(std::span<const detailed_wait> waits) {
  const uint32_t stack_bytes = SettingsFor(context_.caller, request_).stack_bytes;
  std::vector<std::shared_ptr<OpenWaitStack>> stacks;
  for (const detailed_wait& wait : waits) {
    stacks.push_back(joiner_->HasStackFor(wait.wait) || wait.wait.state <= STATE_THROTTLED
                         ? nullptr
                         : OpenWaitStack::Read(context_.caller, wait, stack_bytes, clock_->tasks(),
                                               worker_->queue()));
  }
  worker_->queue().RunErrands(absl::Seconds(2));
  for (size_t i = 0; i < waits.size(); ++i) {
    const StackView stack = stacks[i] != nullptr ? stacks[i]->view() : StackView();
    joiner_->OnOpenWait(waits[i], stacks[i] != nullptr ? &stack : nullptr);
  }
}

void WaitReader::SendGathered() {
  worker_ != nullptr ? worker_->CatchUp(reached_ns_) : context_.builder.Flush(reached_ns_);
}

void WaitReader::SendNote(std::string_view code, std::string_view text) {
  OnNote(code, text);
  SendGathered();
}

// The programs cannot ask security modules, so the daemon's own verdict counts too.
bool WaitReader::Withholds(uint32_t pid) const {
  return clock_ != nullptr && clock_->Withholds(static_cast<pid_t>(pid));
}

SampleRow WaitReader::Stamped(SampleRow row) const {
  row.sample.time_ns = reached_ns_;
  return row;
}

void WaitReader::Enqueue(SampleRow row) {
  if (row.sample.in_kernel || !row.sample.user_registers.empty() || row.sample.ip != 0 ||
      !row.sample.user_chain.empty()) {
    return worker_->queue().AddWithMappings(std::move(row), clock_->tasks());
  }
  row.space = clock_->tasks().Space(0);
  worker_->queue().Add(std::move(row));
}

void WaitReader::ReportLosses() {
  const auto report = [this](std::optional<uint64_t> count) {
    worker_ != nullptr ? worker_->queue().AddLoss(kKernelStage, count, reached_ns_, std::nullopt)
                       : context_.builder.AddLoss(kKernelStage, count, reached_ns_);
  };
  const uint64_t lost = programs_->lost(), untracked = programs_->untracked();
  if (lost != reported_lost_) report(lost - std::exchange(reported_lost_, lost));
  if (untracked != std::exchange(reported_untracked_, untracked)) report(std::nullopt);
}

void WaitReader::OnSample(const PerfSample& sample) {
  if (sample.tid <= 0) return;
  SampleRow row{sample, clock_->tasks().Find(sample.tid, sample.pid).comm()};
  row.sample.late = sample.time_ns < reached_ns_;
  reached_ns_ = std::max(reached_ns_, sample.time_ns);
  sink_.OnRunning(std::move(row));
}

void WaitReader::OnChange(const TaskChange& change) { worker_->OnChange(change, clock_->tasks()); }

void WaitReader::OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) {
  worker_->queue().AddLoss(kKernelStage, count, time_ns, cpu);
}

void WaitReader::OnNote(std::string_view code, std::string_view text) {
  worker_->queue().AddNote(code, text);
}

}  // namespace tracerd::inline kernel_waits
