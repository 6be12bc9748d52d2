#include "daemon/sources/syscalls/summary_source.h"

#include "daemon/kernel/syscalls/syscall_reader.h"
#include "daemon/source/row_metric.h"
#include "daemon/sources/syscalls/call_rows.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::syscalls {
namespace {

// Besides the totals, there are only notes and losses to look for.
constexpr uint64_t kCheckPeriodNs = 200 * kMillisecond;

v1::Schema SummarySchema(bool by_process) {
  v1::Schema schema =
      MakeSchema(kSyscallCountType, "syscalls",
                 {{"name", v1::Field::STRING}, {"calls"}, {"errors"}, {"total_ns"}});
  if (by_process) AddField(schema, {kProcessField}, /*context=*/true);
  return schema;
}

class SummarySource final : public Source, private SyscallSink {
 public:
  SummarySource(const SourceContext& context, std::unique_ptr<SyscallReader> reader)
      : builder_(context.builder),
        interval_ns_(context.spec.syscalls().interval_ns()),
        by_process_(!context.session.by().empty()),
        table_(builder_.AddTable(SummarySchema(by_process_))),
        reader_(std::move(reader)) {}

  Status Start() override {
    if (interval_ns_ != 0) reading_ns_ = NowNs() + interval_ns_;
    return reader_->Start();
  }
  Status Pause() override {
    reader_->Stop();
    SendGathered();
    reading_ns_ = kNever;
    return OkStatus();
  }
  void Clear() override { TakeTotals(); }

  void SendGathered() override {
    const uint64_t now_ns = NowNs();
    std::vector<const Syscall*> by_slot(SYSCALL_SLOTS);
    for (const Syscall& call : AllSyscalls()) by_slot[call.slot] = &call;
    for (const auto& [key, total] : TakeTotals()) {
      if (key.slot >= SYSCALL_SLOTS || by_slot[key.slot] == nullptr) continue;
      const int32_t number = key.slot % SYSCALL_SLOTS_PER_ABI;
      const std::string name(
          NameOf(*by_slot[key.slot], number == SYSCALL_OTHER_SLOT ? -1 : number));
      const uint64_t cells[] = {now_ns, builder_.String(name), total.calls, total.errors, total.ns,
                                key.pid};
      std::copy_n(cells, std::size(cells) - !by_process_, builder_.AddRow(table_));
      builder_.FlushIfFull();
    }
    builder_.Flush(now_ns);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    reader_->Settle(reader_->Collect(now_ns), *this);
    if (now_ns >= reading_ns_) {
      SendGathered();
      reading_ns_ += ((now_ns - reading_ns_) / interval_ns_ + 1) * interval_ns_;
    }
    builder_.Flush(now_ns);
    return std::min(reading_ns_, now_ns + kCheckPeriodNs);
  }

  void Stop(v1::Totals& /*totals*/) override {
    reader_->Stop();
    reader_->Settle(kNever, *this);
    SendGathered();
  }

 private:
  // What has been counted since the last call.
  std::vector<std::pair<syscall_total_key, syscall_total>> TakeTotals() {
    if (by_process_) return reader_->programs().TakeProcessTotals();
    std::vector<std::pair<syscall_total_key, syscall_total>> news;
    std::vector<syscall_total> totals = reader_->programs().ReadTotals();
    for (const Syscall& call : AllSyscalls()) {
      const syscall_total &now = totals[call.slot], &before = sent_[call.slot];
      if (now.calls == before.calls && now.errors == before.errors && now.ns == before.ns) continue;
      news.push_back({{0, call.slot},
                      {now.calls - before.calls, now.errors - before.errors, now.ns - before.ns}});
    }
    sent_ = std::move(totals);
    return news;
  }

  void OnSyscall(const SyscallRecord& /*record*/) override {}
  void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) override {
    builder_.AddLoss(kKernelStage, count, time_ns);
  }
  void OnNote(std::string_view code, std::string_view text) override {
    builder_.AddNote(code, text);
  }

  BatchBuilder& builder_;
  const uint64_t interval_ns_;
  const bool by_process_;
  const BatchBuilder::TableId table_;
  const std::unique_ptr<SyscallReader> reader_;
  // By slot: the kernel's totals at the last reading.
  std::vector<syscall_total> sent_ = std::vector<syscall_total>(SYSCALL_SLOTS);
  uint64_t reading_ns_ = kNever;
};

RowMetric SumOf(std::string_view field, std::string_view name, std::string_view help,
                double scale = 1) {
  return {name, help, kSyscallCountType, "syscall", "name", field, scale};
}

const Registered<RowMetric> kCalls(SumOf("calls", "tracerd_syscalls_total",
                                         "System calls that have returned."));
const Registered<RowMetric> kErrors(SumOf("errors", "tracerd_syscall_errors_total",
                                          "System calls that returned an error."));
const Registered<RowMetric> kTime(SumOf("total_ns", "tracerd_syscall_seconds_total",
                                        "Time from the entry to the return of system calls.",
                                        1e-9));

}  // namespace

StatusOr<std::unique_ptr<Source>> CreateSummarySource(const SourceContext& context,
                                                      std::span<const Syscall* const> calls,
                                                      SyscallRequest request) {
  for (const Syscall* call : calls) request.Add(*call, SYSCALL_PAIR | SYSCALL_COUNT);
  request.by_process = !context.session.by().empty();
  ASSIGN_OR_RETURN(auto reader, SyscallReader::Open(context, std::move(request)));
  return std::make_unique<SummarySource>(context, std::move(reader));
}

}  // namespace tracerd::sources::syscalls
