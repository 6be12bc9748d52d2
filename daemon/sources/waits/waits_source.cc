// The waits source: each thread's time by state, and the waits and samples that explain it.
#include "daemon/kernel/waits/wait_reader.h"
#include "daemon/source/row_metric.h"
#include "daemon/source/wording.h"
#include "daemon/sources/waits/wait_writer.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::sources::waits {
namespace {

// Not round numbers, so that sampling does not run in lockstep with timer-driven work. A command
// may be short. A service is not, and must not be slowed.
constexpr uint32_t kCommandFrequency = 499;
constexpr uint32_t kServiceFrequency = 99;
constexpr uint32_t kStackBytes = 32 * kKiB;
constexpr uint64_t kDefaultIntervalNs = kSecond;
// A detached session may be looked at whenever, so it cannot leave a wait's time until its end.
constexpr uint64_t kDetachedPatienceNs = 5 * kSecond;

class WaitsSource final : public Source, private WaitSink {
 public:
  explicit WaitsSource(const SourceContext& context)
      : context_(context),
        spec_(context.spec.waits()),
        interval_ns_(spec_.interval_ns() != 0 ? spec_.interval_ns() : kDefaultIntervalNs),
        objects_(context.caller),
        writer_(context.builder) {}

  Status Open() {
    const uint32_t usual = context_.target.from_exec ? kCommandFrequency : kServiceFrequency;
    const uint32_t frequency = spec_.frequency() != 0 ? spec_.frequency() : usual;
    const WaitRequest request{.blames = true,
                              .lists_waits = !spec_.summary(),
                              .lists_preemptions = !spec_.summary(),
                              .frequency = spec_.summary() ? 0 : frequency,
                              .stacks = {.stack_bytes = kStackBytes}};
    ASSIGN_OR_RETURN(reader_, WaitReader::Open(context_, request, *this, writer_));
    if (context_.target.from_exec) {
      SetProperty(context_.grant.mutable_properties(), kCommandPidProperty,
                  static_cast<uint64_t>(context_.target.ids.front()));
    }
    return OkStatus();
  }

  Status Start() override {
    accounts_.Clear();
    reading_ns_ = NowNs() + interval_ns_;
    RETURN_IF_ERROR(reader_->Start());
    // A first reading at once marks the start, even if no thread wakes for a long time.
    patience_ns_ = 0;
    return reader_->Read(/*open_waits=*/false);
  }
  Status Pause() override {
    reading_ns_ = kNever;
    Status status = Read(/*is_whole=*/true);
    status.Update(reader_->Pause());
    SendTimes();
    return status;
  }
  void AddSessionNote(BatchBuilder& /*builder*/, std::string_view code,
                      std::string_view text) override {
    reader_->SendNote(code, text);
  }
  void SendGathered() override {
    Read(/*is_whole=*/true).IgnoreError();
    SendTimes();
    reader_->SendGathered();
  }
  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    const uint64_t next_ns = reader_->Drain(now_ns);
    if (now_ns >= reading_ns_) {
      reading_ns_ += ((now_ns - reading_ns_) / interval_ns_ + 1) * interval_ns_;
      RETURN_IF_ERROR(Read(/*is_whole=*/false));
    }
    SendTimes();
    return std::min(next_ns, reading_ns_);
  }

  void Stop(v1::Totals& totals) override {
    const Status read = Read(/*is_whole=*/true);
    reader_->Stop(totals);
    if (!read.ok()) context_.builder.AddLoss(kKernelStage, std::nullopt, reader_->reached_ns());
    writer_.WriteTimes(reader_->reached_ns());
    context_.builder.Flush(reader_->reached_ns());
  }

 private:
  Status Read(bool is_whole) {
    patience_ns_ = is_whole ? 0 : context_.session.name().empty() ? kNever : kDetachedPatienceNs;
    Status status = reader_->Read(is_whole);
    accounts_.ForgetOld();
    return status;
  }

  void SendTimes() {
    if (spec_.summary()) {
      writer_.WriteTimes(reader_->reached_ns());
      context_.builder.Flush(reader_->reached_ns());
    } else if (writer_.has_times()) {
      reader_->Enqueue({.sample = {.time_ns = reader_->reached_ns(), .raw = writer_.PackTimes()}});
    }
  }

  void OnAccount(const thread_record& account) override {
    const wait_thread& thread = account.thread;
    writer_.AddTimes(thread.task, accounts_.Update(account, patience_ns_));
    if (account.tag.kind != RECORD_THREAD_EXIT || spec_.summary()) return;
    const wait_record exit{.time_ns = account.time_ns,
                           .start_ns = account.time_ns,
                           .other = thread.ends_process ? thread.task : wait_task{},
                           .state = STATE_OTHER,
                           .reason = REASON_EXIT};
    reader_->Enqueue({.sample = {.time_ns = reader_->reached_ns(),
                                 .pid = static_cast<pid_t>(thread.task.pid),
                                 .tid = static_cast<pid_t>(thread.task.tid),
                                 .raw = writer_.PackWait(exit, /*open=*/false, {})},
                      .comm = CommOf(thread.task)});
  }

  void OnRunning(SampleRow row) override {
    const PerfSample& sample = row.sample;
    const wait_record point{
        .time_ns = sample.time_ns, .start_ns = sample.time_ns, .weight_ns = sample.period};
    row.sample.raw = writer_.PackWait(point, /*open=*/false, {});
    reader_->Enqueue(std::move(row));
  }

  void OnWait(SampleRow row, const detailed_wait& wait, bool open) override {
    wait_record head = wait.wait;
    if (open && head.reason == REASON_MUTEX) {
      head.other = objects_.HolderOf(wait).value_or(wait_task{});
    }
    row.sample.raw = writer_.PackWait(head, open, objects_.Of(wait));
    reader_->Enqueue(std::move(row));
  }

  void OnWaker(SampleRow row, pid_t woken_tid) override {
    row.sample.raw = writer_.PackWaker(woken_tid);
    reader_->Enqueue(std::move(row));
  }

  const SourceContext context_;
  const v1::WaitsSpec& spec_;
  const uint64_t interval_ns_;
  uint64_t reading_ns_ = kNever;
  uint64_t patience_ns_ = 0;
  ThreadAccounts accounts_;
  WaitObjects objects_;
  WaitWriter writer_;
  // It comes last, since its worker uses the writer.
  std::unique_ptr<WaitReader> reader_;
};

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  const v1::WaitsSpec& spec = context.spec.waits();
  RETURN_IF_ERROR(CheckInterval(spec.interval_ns()));
  if (spec.summary() && spec.frequency() != 0) {
    return Invalid("a summary of waits takes no samples, and so has no frequency");
  }
  if (context.spec.trigger()) return Invalid("waits always give rows, and so cannot be a trigger");
  auto source = std::make_unique<WaitsSource>(context);
  RETURN_IF_ERROR(source->Open());
  return source;
}

const Registered<SourceKind> kWaits({.kind = v1::SourceSpec::kWaits, .create = Create});

const Registered<RowMetric> kTime({.name = "tracerd_thread_seconds_total",
                                   .help = "The time that threads spent in each state.",
                                   .row_type = kThreadTimeType,
                                   .label = "state",
                                   .label_field = "state",
                                   .value_field = "ns",
                                   .scale = 1e-9});

}  // namespace
}  // namespace tracerd::sources::waits
