#include "daemon/kernel/events/instance_source.h"

#include <cstring>

#include "daemon/kernel/tracefs/child_filter.h"

namespace tracerd::inline kernel_events {
namespace {

class InstanceSource final : public Source, private RecordSink, private SyscallEventSink {
 public:
  InstanceSource(const SourceContext& context, InstanceParts parts)
      : builder_(context.builder),
        parts_(std::move(parts)),
        decoder_(builder_, DecoderOptionsFor(context.caller, parts_.stacks, false)) {
    if (context.target.children == Target::kNoChildren) child_filter_.emplace(context.target);
    for (SelectedEvent& event : parts_.selection.events) {
      if (child_filter_) child_filter_->AddEvent(event.name, event.format);
      if (plans_.size() <= event.format.id) plans_.resize(event.format.id + 1, kNoPlan);
      plans_[event.format.id] = decoder_.AddEvent(event.name, event.format);
      const EventField* name = event.format.Find("prev_comm");
      if (event.name == "sched:sched_switch" && name != nullptr && context.target.per_task()) {
        switch_type_ = event.format.id;
        switch_name_ = *name;
      }
    }
    parts_.selection.events = {};
    if (parts_.syscalls) parts_.syscalls->SetSink(*this);
    decoder_.Prepare();
  }

  Status Start() override {
    RETURN_IF_ERROR(parts_.watch->Start());
    if (parts_.syscalls) RETURN_IF_ERROR(parts_.syscalls->Start());
    return parts_.recorder->Start();
  }

  Status Pause() override {
    if (parts_.syscalls) parts_.syscalls->Stop();
    RETURN_IF_ERROR(parts_.watch->Collect(NowNs()));
    return parts_.recorder->Suspend(*this);
  }

  void AddWakeups(std::vector<int>& fds) const override {
    parts_.watch->AddWakeups(fds);
    parts_.recorder->AddWakeups(fds);
    if (parts_.syscalls) parts_.syscalls->AddWakeups(fds);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    RETURN_IF_ERROR(parts_.watch->Collect(now_ns));
    if (parts_.syscalls) parts_.syscalls->Collect(now_ns);
    ASSIGN_OR_RETURN(const uint64_t watermark_ns, parts_.recorder->Drain(now_ns, *this));
    const uint64_t syscalls_due_ns =
        parts_.syscalls ? parts_.syscalls->Settle(watermark_ns) : kNever;
    reached_ns_ = std::max(reached_ns_, watermark_ns);
    parts_.watch->AdvanceTo(reached_ns_);
    builder_.Flush(reached_ns_);
    return std::min(now_ns + Recorder::kDrainPeriodNs, syscalls_due_ns);
  }

  void Stop(v1::Totals& totals) override {
    Status status = parts_.recorder->Pause();
    if (parts_.syscalls) parts_.syscalls->Stop();
    status.Update(parts_.watch->Collect(NowNs()));
    status.Update(parts_.recorder->Stop(*this));
    if (parts_.syscalls) parts_.syscalls->Settle(kNever);
    // A loss among the last changes is told of only when it is reached.
    parts_.watch->AdvanceTo(NowNs());
    if (!status.ok()) {
      builder_.AddLoss(kKernelStage, std::nullopt, NowNs());
      builder_.AddNote("read_failed", MessageOf(status));
    }
    parts_.selection.ReportMissedHits(builder_, totals);
    if (foreign_records_ != 0) AddTotal(totals, "foreign_records", foreign_records_);
    builder_.Flush(NowNs());
    // The caller's next command may want the lease, or look at the global settings.
    if (parts_.lease != nullptr && parts_.recorder->RemoveTracer().ok()) parts_.lease.reset();
  }

 private:
  static constexpr EventDecoder::PlanId kNoPlan = UINT32_MAX;

  void OnRecords(uint32_t cpu, std::span<const RawRecord> records) override {
    TaskWatch& watch = *parts_.watch;
    for (const RawRecord& record : records) {
      const uint16_t type = RecordType(record.data);
      const EventDecoder::PlanId plan = type < plans_.size() ? plans_[type] : kNoPlan;
      if (plan == kNoPlan) [[unlikely]] {
        ++foreign_records_;
        continue;
      }
      watch.AdvanceTo(record.time_ns);
      if (child_filter_ && !child_filter_->Keeps(record, watch.tasks())) continue;
      if (parts_.syscalls) parts_.syscalls->PassOn(record.time_ns);
      Reach(record.time_ns);
      const uint32_t tid = RecordTid(record.data);
      if (type == switch_type_) LearnName(record);
      EventContext context{record.time_ns, cpu, tid, watch.tasks().Find(static_cast<pid_t>(tid))};
      if (record.kernel_depth != 0) {
        context.stack = decoder_.AddKernelStack(record.kernel_stack, record.kernel_depth);
      }
      decoder_.Decode(plan, context, record.bytes());
      builder_.FlushIfFull();
    }
  }

  void OnLoss(uint32_t cpu, uint64_t time_ns, uint64_t events) override {
    builder_.AddLoss(kKernelStage, events, time_ns, cpu);
  }

  void OnSyscallEvent(const PerfSample& sample, const Task& task) override {
    Reach(sample.time_ns);
    decoder_.Decode(plans_[RecordType(sample.raw.data())],
                    {sample.time_ns, sample.cpu, static_cast<uint32_t>(sample.tid), task},
                    sample.raw);
    builder_.FlushIfFull();
  }
  void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) override {
    builder_.AddLoss(kKernelStage, count, time_ns);
  }
  void OnNote(std::string_view code, std::string_view text) override {
    builder_.AddNote(code, text);
  }

  void Reach(uint64_t time_ns) {
    if (time_ns < reached_ns_) [[unlikely]] {
      builder_.CountLateRow();
    } else {
      reached_ns_ = time_ns;
    }
  }

  // A switch to the target is recorded under the previous task, whose renames are not watched, so
  // take that task's name from the record.
  void LearnName(const RawRecord& record) {
    const auto tid = static_cast<pid_t>(RecordTid(record.data));
    if (tid == 0) return;
    TaskTable& tasks = parts_.watch->tasks();
    const std::string_view name = switch_name_.Bytes(record.bytes());
    if (tasks.Find(tid).comm() != name) [[unlikely]]
      tasks.OnComm(tid, 0, name);
  }

  BatchBuilder& builder_;
  InstanceParts parts_;
  EventDecoder decoder_;
  std::optional<ChildFilter> child_filter_;
  // By a record's type.
  std::vector<EventDecoder::PlanId> plans_;
  uint32_t switch_type_ = UINT32_MAX;
  EventField switch_name_;
  uint64_t reached_ns_ = 0;
  // Records of a type that this source did not enable: someone else wrote to the instance's
  // controls.
  uint64_t foreign_records_ = 0;
};

}  // namespace

std::unique_ptr<Source> MakeInstanceSource(const SourceContext& context, InstanceParts parts) {
  return std::make_unique<InstanceSource>(context, std::move(parts));
}

StatusOr<std::unique_ptr<Source>> CreateInstanceEventsSource(const SourceContext& context,
                                                             const TraceOptions& options) {
  InstanceParts parts{.stacks = options.stacktrace};
  ASSIGN_OR_RETURN(parts.selection, SelectEvents(context));
  ASSIGN_OR_RETURN(parts.watch, TaskWatch::Create(context, options.event_fork));
  ASSIGN_OR_RETURN(parts.recorder, Recorder::Create(context, {.kernel_stacks = parts.stacks,
                                                              .follow_forks = options.event_fork}));
  ASSIGN_OR_RETURN(parts.syscalls, SyscallEvents::Open(context, options, SyscallEvents::kTracefs,
                                                       parts.selection.events));
  std::vector<std::string> refused;
  for (const SelectedEvent& event : parts.selection.events) {
    if (event.by_bpf) continue;
    const Status status = parts.recorder->Enable(event.tracepoint, event.filter);
    if (status.ok()) continue;
    refused.push_back(Printable(event.name));
    if (!event.optional || ErrnoOf(status) == 0 ||
        refused.size() == parts.selection.events.size()) {
      return WithContext(status, (ErrnoOf(status) == 0 ? "the filter for " : "") + refused.back());
    }
  }
  NoteSome(context.grant, "skipped_events", "the kernel will not enable", refused);
  SetProperty(context.grant.mutable_properties(), "method", "tracefs");
  SetProperty(context.grant.mutable_properties(), "events",
              parts.selection.events.size() - refused.size());
  return MakeInstanceSource(context, std::move(parts));
}

}  // namespace tracerd::inline kernel_events
