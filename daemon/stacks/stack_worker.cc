#include "daemon/stacks/stack_worker.h"

#include "daemon/host/thread.h"
#include "daemon/source/pace.h"
#include "daemon/stacks/runtimes/young_processes.h"
#include "lib/stream/schema.h"

namespace tracerd::inline stacks {
namespace {

// Room for the samples that come while the unwinding thread is behind.
constexpr uint64_t kMaxQueueBytes = 48 * kMiB;
constexpr uint64_t kMinQueueBytes = 2 * kMiB;
constexpr size_t kMaxParcelsInBacklog = 512;
constexpr uint64_t kSendPeriodNs = 200 * kMillisecond;
constexpr uint64_t kLateNamePeriodNs = 1 * kSecond;
// Beyond this the session starts anyway, and its first samples lack their managed frames.
constexpr absl::Duration kMaxCaptureWait = absl::Seconds(10);

Errand CaptureErrand(SampleStacks::Space space, uint64_t time_ns) {
  return [space = std::move(space), time_ns](SampleStacks& stacks) {
    stacks.StartCapture(*space, time_ns);
  };
}

}  // namespace

StatusOr<std::unique_ptr<StackWorker>> StackWorker::Create(const SourceContext& context,
                                                           const StackOptions& options,
                                                           StackRowWriter& writer) {
  const uint64_t ring_bytes =
      std::min(FindNumber(context.grant.properties(), "buffer_bytes").value_or(0),
               options.needed_ring_bytes.value_or(UINT64_MAX));
  const uint64_t spare_bytes = context.quotas.Available(context.caller, Resource::kBuffer) / 4;
  const uint64_t queue_bytes =
      std::clamp(std::min(4 * ring_bytes, spare_bytes), kMinQueueBytes, kMaxQueueBytes);
  auto worker = std::make_unique<StackWorker>(context, options, writer, queue_bytes);
  // The smallest queue is not charged, so that it is never the reason to refuse a session.
  ASSIGN_OR_RETURN(
      worker->queue_allowance_,
      context.quotas.Acquire(context.caller, Resource::kBuffer, queue_bytes - kMinQueueBytes));
  SetProperty(context.grant.mutable_properties(), "queue_bytes", queue_bytes);
  RETURN_IF_ERROR(worker->Start());
  return worker;
}

StackWorker::StackWorker(const SourceContext& context, const StackOptions& options,
                         StackRowWriter& writer, size_t queue_bytes)
    : builder_(context.builder),
      writer_(writer),
      send_period_ns_(PeriodFor(context, kSendPeriodNs)),
      is_trigger_(context.spec.trigger()),
      stacks_(context.caller, options),
      queue_(queue_bytes) {}

StackWorker::~StackWorker() {
  if (!thread_.joinable()) return;
  abandoned_ = true;
  Finish(0);
}

Status StackWorker::Start() {
  ASSIGN_OR_RETURN(thread_, StartThread("unwind", [this] { Run(); }));
  return OkStatus();
}

void StackWorker::Follow(const SourceContext& context, PerfReader& reader,
                         std::shared_ptr<SampleHook> hook) {
  if (hook == nullptr) hook = reader.hook();
  stacks_.UseHook(hook);
  if (hook == nullptr) return;
  const std::vector<SampleStacks::Space> spaces = ListCaptured(context.target, reader);
  if (spaces.empty() && !CommandLooksCaptured(context)) return;
  queue_.AddErrand(&SampleStacks::PrepareCapture);
  for (const SampleStacks::Space& space : spaces) queue_.AddErrand(CaptureErrand(space, NowNs()));
  queue_.RunErrands(kMaxCaptureWait);
}

uint64_t StackWorker::SendIfDue(uint64_t now_ns, uint64_t watermark_ns) {
  const uint64_t patience_ns = stacks_.young_processes().PatienceNs(now_ns);
  // A snapshot is waiting for a trigger's rows.
  if (now_ns >= next_send_ns_ || is_trigger_) {
    queue_.Send(watermark_ns);
    next_send_ns_ = NextBeat(now_ns, send_period_ns_);
    last_send_ns_ = now_ns;
  } else if (now_ns - last_send_ns_ >= patience_ns) {
    queue_.SendEarly(watermark_ns);
    last_send_ns_ = now_ns;
  }
  return patience_ns < send_period_ns_ ? last_send_ns_ + patience_ns : kNever;
}

void StackWorker::OnChange(const TaskChange& change, TaskTable& tasks) {
  stacks_.young_processes().OnChange(change, tasks);
  if (!scout_.Wants(change)) return;
  queue_.AddErrand(CaptureErrand(tasks.Space(change.pid), change.time_ns));
  queue_.SendEarly(0);
}

void StackWorker::Finish(uint64_t watermark_ns) {
  queue_.Close(watermark_ns);
  thread_.join();
}

void StackWorker::Run() {
  uint64_t watermark_ns = 0, next_late_names_ns = 0;
  const auto unwind_ahead = [this] { UnwindAhead(); };
  while (std::unique_ptr<Parcel> parcel = queue_.Take()) {
    if (abandoned_) return;
    for (const Errand& errand : parcel->errands) errand(stacks_);
    Unwind(std::move(parcel));
    for (; !backlog_.empty(); backlog_.pop_front()) {
      Unwound& first = backlog_.front();
      if (backlog_.size() > 1) UnwindAhead();
      while (!abandoned_ && stacks_.symbolizer().FetchSomeLines(first.lines_mark, unwind_ahead))
        UnwindAhead();
      if (abandoned_) return;
      Write(first);
      watermark_ns = std::max(watermark_ns, first.parcel->watermark_ns);
      queue_.Recycle(std::move(first.parcel));
    }
    stacks_.Clear();
    for (const Errand& errand : std::exchange(late_errands_, {})) errand(stacks_);
    if (NowNs() < next_late_names_ns) continue;
    next_late_names_ns = NowNs() + kLateNamePeriodNs;
    writer_.WriteLateNames(stacks_, watermark_ns);
  }
  // A runtime may write its map only as it exits.
  if (!abandoned_) writer_.WriteLateNames(stacks_, watermark_ns);
}

void StackWorker::Unwind(std::unique_ptr<Parcel> parcel) {
  const size_t position = stacks_.batch_size();
  for (const SampleRow& row : parcel->rows) stacks_.Add(row.sample, *row.space, row.quirks);
  backlog_.push_back({std::move(parcel), position, stacks_.Resolve()});
}

// Copies of stacks are what fills the queue, and a row that has been unwound needs its copy no
// more. So while names or lines are slow to come, later rows are unwound first.
void StackWorker::UnwindAhead() {
  while (stacks_.batch_has_room() && backlog_.size() < kMaxParcelsInBacklog) {
    std::unique_ptr<Parcel> parcel = queue_.TakeIfReady();
    if (parcel == nullptr) return;
    for (Errand& errand : parcel->errands) {
      if (late_errands_.size() < Parcel::kMaxErrands) late_errands_.push_back(std::move(errand));
    }
    Unwind(std::move(parcel));
    const Unwound& last = backlog_.back();
    queue_.Shrink(*last.parcel);
    for (size_t position = last.position; const SampleRow& row : last.parcel->rows) {
      stacks_.MoveSample(position++, row.sample);
    }
  }
}

void StackWorker::Write(const Unwound& unwound) {
  const Parcel& parcel = *unwound.parcel;
  for (const Parcel::Loss& loss : parcel.losses) {
    builder_.AddLoss(loss.stage, loss.count, loss.time_ns, loss.cpu);
  }
  for (const v1::Note& note : parcel.notes) builder_.AddNote(note.code(), note.text());
  auto write = parcel.writes.begin();
  const auto run_writes = [&](size_t rows_written) {
    for (; write != parcel.writes.end() && write->place <= rows_written; ++write) write->run();
  };
  for (size_t i = 0; i < parcel.rows.size(); ++i) {
    run_writes(i);
    if (parcel.rows[i].sample.late) builder_.CountLateRow();
    const uint32_t stack = stacks_.StackId(builder_, unwound.position + i);
    writer_.WriteRow(parcel.rows[i], stack, stacks_.end(unwound.position + i));
    builder_.FlushIfFull();
  }
  run_writes(parcel.rows.size());
  if (!parcel.is_early) builder_.Flush(parcel.watermark_ns);
}

}  // namespace tracerd::inline stacks
