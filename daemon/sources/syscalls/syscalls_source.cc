// The syscalls source: a decoded row for each call, when it returns.

#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/kernel/syscalls/syscall_reader.h"
#include "daemon/source/wording.h"
#include "daemon/sources/syscalls/call_rows.h"
#include "daemon/sources/syscalls/summary_source.h"
#include "daemon/stacks/stack_worker.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd::sources::syscalls {
namespace {

static_assert(kMaxSyscallDataBytes <= SYSCALL_MAX_CAPTURE_BYTES);

// A call is shown as blocked once it has lasted between one and two of these.
constexpr uint64_t kBlockedNs = 250 * kMillisecond;
constexpr StackOptions kStacks = {.stack_bytes = SYSCALL_MAX_STACK_BYTES, .kernel = false};

// With stacks, a call waits in the worker's queue in this form, followed by its captures as items.
struct QueuedCall {
  syscall_entry entry;
  int64_t result;
  SyscallRecord::Kind kind;
  SyscallState state;
};

class CallsSource final : public Source,
                          private SyscallSink,
                          private PerfSink,
                          private StackRowWriter {
 public:
  CallsSource(const SourceContext& context, const CaptureOptions& options)
      : PerfSink(context.builder),
        context_(context),
        spec_(context.spec.syscalls()),
        rows_(context.builder, options),
        has_older_calls_(!context.target.from_exec || context.session.paused()) {}

  Status Open(SyscallRequest request) {
    ASSIGN_OR_RETURN(reader_, SyscallReader::Open(context_, std::move(request)));
    SetProperty(context_.grant.mutable_properties(), "buffer_bytes",
                reader_->programs().ring_bytes());
    if (!spec_.stack()) return OkStatus();
    ASSIGN_OR_RETURN(mappings_, PerfReader::Open(context_, {.mappings = TaskTable::kCodeMappings}));
    ASSIGN_OR_RETURN(worker_, StackWorker::Create(context_, kStacks, *this));
    ASSIGN_OR_RETURN(std::shared_ptr<SampleHook> hook, reader_->Join(nullptr));
    worker_->Follow(context_, *mappings_, std::move(hook));
    return OkStatus();
  }

  Status Start() override {
    RETURN_IF_ERROR(reader_->Start());
    search_ns_ = NowNs() + least_blocked_ns();
    started_ns_ = NowNs();
    has_searched_ = false;
    return OkStatus();
  }
  Status Pause() override {
    if (search_ns_ != kNever) EndRecording();
    has_older_calls_ = true;
    return OkStatus();
  }
  void AddSessionNote(BatchBuilder& /*builder*/, std::string_view code,
                      std::string_view text) override {
    OnNote(code, text);
    SendGathered();
  }
  void SendGathered() override {
    if (worker_ != nullptr) worker_->CatchUp(reader_->watermark_ns());
  }
  void AddWakeups(std::vector<int>& fds) const override {
    reader_->AddWakeups(fds);
    if (mappings_ != nullptr) mappings_->AddWakeups(fds);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    uint64_t next_ns = reader_->Settle(reader_->Collect(now_ns), *this);
    if (now_ns >= search_ns_) {
      const bool is_first = !std::exchange(has_searched_, true);
      ShowBlocked(kSyscallBlocked,
                  {.least_ns = least_blocked_ns(), .find_older = has_older_calls_ && is_first});
      search_ns_ = NowNs() + kBlockedNs;
    }
    if (worker_ == nullptr) {
      context_.builder.Flush(reader_->watermark_ns());
      return next_ns;
    }
    next_ns = std::min(next_ns, mappings_->Drain(reader_->watermark_ns(), *this));
    return std::min(next_ns, worker_->SendIfDue(now_ns, reader_->watermark_ns()));
  }

  void Stop(v1::Totals& totals) override {
    if (search_ns_ != kNever) EndRecording();
    if (worker_ != nullptr) {
      mappings_->Stop(*this, totals);
      worker_->Finish(reader_->watermark_ns());
      worker_->AddTotals(totals);
    }
    context_.builder.Flush(NowNs());
  }

 private:
  uint64_t least_blocked_ns() const {
    // The sum with a time must not overflow.
    return std::clamp(spec_.slower_than_ns(), kBlockedNs, kNever / 2);
  }

  void EndRecording() {
    search_ns_ = kNever;
    reader_->Stop();
    reader_->Settle(kNever, *this);
    if (NowNs() - started_ns_ < spec_.slower_than_ns()) return;
    ShowBlocked(
        kSyscallUnfinished,
        {.least_ns = spec_.slower_than_ns(), .again = true, .find_older = has_older_calls_});
  }

  void ShowBlocked(SyscallState state, const SyscallReader::BlockedSearch& search) {
    // A blocked call has not failed, and is on no CPU. Nor is it cause for a snapshot.
    if (spec_.failed() || !context_.target.cpus.empty() || context_.spec.trigger()) return;
    blocked_state_ = state;
    reader_->PassOnBlocked(search, *this);
  }

  // A stack needs the mappings as they were at its time.
  bool CatchUp(uint64_t time_ns) override {
    if (mappings_ == nullptr) return true;
    mappings_->Drain(time_ns, *this);
    return mappings_->watermark_ns() >= time_ns;
  }

  void OnSyscall(const SyscallRecord& record) override {
    if (record.kind == SyscallRecord::kDetached && !ShowsDetached(record)) return;
    const SyscallState state = record.kind == SyscallRecord::kExit      ? kSyscallReturned
                               : record.kind == SyscallRecord::kBlocked ? blocked_state_
                                                                        : kSyscallNeverReturned;
    if (worker_ != nullptr) return Enqueue(record, state);
    if (record.sample.late) context_.builder.CountLateRow();
    rows_.Write(record, state, 0);
    context_.builder.FlushIfFull();
  }

  bool ShowsDetached(const SyscallRecord& record) const {
    return !spec_.failed() && spec_.slower_than_ns() == 0 && reader_->Pairs(*record.call);
  }

  void Enqueue(const SyscallRecord& record, SyscallState state) {
    QueuedCall call{
        .entry = {.time_ns = record.entry_ns, .number = record.number, .slot = record.call->slot},
        .result = record.result,
        .kind = record.kind,
        .state = state};
    std::ranges::copy(record.arguments, call.entry.arguments);
    queued_.assign(reinterpret_cast<const char*>(&call), sizeof(call));
    for (const Captured& piece : record.captured) {
      const syscall_item item{static_cast<uint8_t>(piece.kind), piece.place,
                              static_cast<uint16_t>(piece.state),
                              static_cast<uint32_t>(piece.bytes.size())};
      queued_.append(reinterpret_cast<const char*>(&item), sizeof(item)).append(piece.bytes);
    }
    SampleRow row{record.sample, std::string(record.comm)};
    row.sample.raw = queued_;
    row.quirks.register_mask = record.register_mask;
    worker_->queue().AddWithMappings(std::move(row), mappings_->tasks());
  }

  void WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End /*end*/) override {
    std::string_view bytes = row.sample.raw;
    const auto call = LoadUnaligned<QueuedCall>(bytes.data());
    SyscallRecord& record = dequeued_.Begin(call.entry);
    record.kind = call.kind;
    record.sample = row.sample;
    record.comm = row.comm;
    record.result = call.result;
    for (bytes.remove_prefix(sizeof(call)); !bytes.empty();) {
      const auto item = LoadUnaligned<syscall_item>(bytes.data());
      record.captured.push_back({static_cast<syscall_capture_kind>(item.kind), item.argument,
                                 static_cast<syscall_item_state>(item.state),
                                 bytes.substr(sizeof(item), item.bytes)});
      bytes.remove_prefix(sizeof(item) + item.bytes);
    }
    rows_.Write(record, call.state, row.sample.user_registers.empty() ? 0 : stack);
  }

  void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) override {
    worker_ != nullptr ? worker_->queue().AddLoss(kKernelStage, count, time_ns, std::nullopt)
                       : context_.builder.AddLoss(kKernelStage, count, time_ns);
  }
  void OnNote(std::string_view code, std::string_view text) override {
    worker_ != nullptr ? worker_->queue().AddNote(code, text)
                       : context_.builder.AddNote(code, text);
  }
  void OnSample(const PerfSample& /*sample*/) override {}
  void OnChange(const TaskChange& change) override {
    worker_->OnChange(change, mappings_->tasks());
  }

  const SourceContext context_;
  const v1::SyscallsSpec& spec_;
  // With a worker, these two are its thread's.
  CallRows rows_;
  RecordParser dequeued_;
  std::unique_ptr<SyscallReader> reader_;
  // Only with stacks. The worker comes last, since its queue holds mappings.
  std::unique_ptr<PerfReader> mappings_;
  std::unique_ptr<StackWorker> worker_;
  std::string queued_;

  // Threads may have been inside calls when recording began.
  bool has_older_calls_;
  bool has_searched_ = false;
  uint64_t started_ns_ = 0;
  // When to look for blocked calls; kNever while nothing is recorded.
  uint64_t search_ns_ = kNever;
  SyscallState blocked_state_ = kSyscallBlocked;
};

Status CheckSpec(const v1::SourceSpec& source) {
  constexpr int kMaxPatterns = 1024;
  const v1::SyscallsSpec& spec = source.syscalls();
  if (spec.calls_size() > kMaxPatterns) {
    return Invalid("name at most {} calls or classes", kMaxPatterns);
  }
  if (spec.data_bytes() > kMaxSyscallDataBytes) {
    return Invalid("at most {} bytes of a call's data can be shown", kMaxSyscallDataBytes);
  }
  if (spec.summary() && (spec.stack() || spec.data_bytes() != 0)) {
    return Invalid("a summary of system calls has no stacks and no data");
  }
  return CheckInterval(spec.interval_ns());
}

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  const v1::SyscallsSpec& spec = context.spec.syscalls();
  RETURN_IF_ERROR(CheckSpec(context.spec));
  const std::vector<std::string> patterns(spec.calls().begin(), spec.calls().end());
  ASSIGN_OR_RETURN(const std::vector<const Syscall*> calls, SelectSyscalls(patterns));
  SetProperty(context.grant.mutable_properties(), "method", "bpf");
  SyscallRequest request{.failed = spec.failed(),
                         .slower_than_ns = spec.slower_than_ns(),
                         .stacks = spec.stack(),
                         .leaves_notes_to_others = spec.stack()};
  if (spec.summary()) return CreateSummarySource(context, calls, std::move(request));

  const CaptureOptions options{.data_bytes = static_cast<uint16_t>(spec.data_bytes()),
                               .is_filtered = spec.failed() || spec.slower_than_ns() != 0};
  for (const Syscall* call : calls) {
    if (!call->ends_thread()) {
      request.Add(*call, SYSCALL_PAIR, CapturesFor(*call, options));
    } else if (!options.is_filtered) {
      request.Add(*call, SYSCALL_SEND_ENTRY);
    }
  }
  auto source = std::make_unique<CallsSource>(context, options);
  RETURN_IF_ERROR(source->Open(std::move(request)));
  return source;
}

const Registered<SourceKind> kSyscalls({.kind = v1::SourceSpec::kSyscalls, .create = Create});

}  // namespace
}  // namespace tracerd::sources::syscalls
