// The events source. A tracefs instance serves it where one can. Perf events serve the rest: scope
// `own`, whose access the kernel ends at a set-uid exec; cgroups, of which tracefs knows nothing;
// user stacks, of which tracefs gives only 8 frames, by frame pointers; and probes in user code,
// which tracefs would plant in every process. Beside either, SyscallEvents may serve system calls.
#include <sys/ioctl.h>

#include "daemon/host/proc.h"
#include "daemon/kernel/events/instance_source.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/row_metric.h"
#include "daemon/sources/events/boot_source.h"
#include "daemon/sources/events/cgroup_scheduling.h"
#include "daemon/sources/events/event_writer.h"
#include "daemon/sources/events/user_events.h"
#include "lib/stream/target_side.h"
#include "lib/tracefmt/filter.h"

namespace tracerd::sources::events {
namespace {

constexpr uint32_t kUnselected = UINT32_MAX;

bool IsPerfTracepoint(const SelectedEvent& event) { return !event.user_event && !event.by_bpf; }

class PerfEventsSource final : public Source, private UprobeSink, private SyscallEventSink {
 public:
  PerfEventsSource(const SourceContext& context, const TraceOptions& options)
      : UprobeSink(context.builder),
        context_(context),
        options_(options),
        user_events_(context_),
        writer_(context,
                DecoderOptionsFor(context.caller, options.stacktrace, options.userstacktrace)) {}

  Status Open() {
    ASSIGN_OR_RETURN(selection_, SelectEvents(context_, [this](const ProbeName& probe) {
                       return user_events_.Select(probe);
                     }));
    ASSIGN_OR_RETURN(syscalls_, SyscallEvents::Open(context_, options_, SyscallEvents::kPerf,
                                                    selection_.events));
    if (syscalls_ != nullptr) syscalls_->SetSink(*this);
    // Perf's tracepoints come first, so that each has the same index here as in the request.
    std::ranges::stable_partition(selection_.events, IsPerfTracepoint);
    selected_of_.resize(user_events_.size(), kUnselected);
    for (const SelectedEvent& event : selection_.events) {
      if (event.user_event) selected_of_[*event.user_event] = filters_.size();
      if (event.tracepoint.is_syscall()) selected_of_type_[event.format.id] = filters_.size();
      scheduling_.AddEvent(event.name, event.format, writer_.decoder());
      Filter& filter = filters_.emplace_back();
      if (!KernelFilters(event) && !event.by_bpf) {
        ASSIGN_OR_RETURN(filter, Filter::Parse(event.filter, event.format));
      }
    }
    const bool is_all_bpf = std::ranges::all_of(selection_.events, &SelectedEvent::by_bpf);
    if (!is_all_bpf || options_.userstacktrace) RETURN_IF_ERROR(OpenReader());
    std::shared_ptr<SampleHook> hook;
    if (options_.userstacktrace && std::ranges::any_of(selection_.events, &SelectedEvent::by_bpf)) {
      ASSIGN_OR_RETURN(hook, syscalls_->Join(reader()->hook()));
    }
    RETURN_IF_ERROR(writer_.Start(reader(), std::move(hook)));
    SetProperty(context_.grant.mutable_properties(), "method", is_all_bpf ? "bpf" : "perf");
    SetProperty(context_.grant.mutable_properties(), "events", selection_.events.size());
    return OkStatus();
  }

  Status Start() override {
    if (syscalls_ != nullptr) {
      syscalls_->Settle(syscalls_->Collect(NowNs()));
      RETURN_IF_ERROR(syscalls_->Start());
    }
    // This brings the processes that a resume attaches to up to date.
    ReadPerf(syscalls_ != nullptr ? syscalls_->watermark_ns() : NowNs());
    if (probes_ == nullptr) return reader_ != nullptr ? reader_->Start() : OkStatus();
    user_events_.Forget();
    return probes_->Start();
  }
  Status Pause() override {
    if (syscalls_ != nullptr) syscalls_->Stop();
    if (probes_ != nullptr) return probes_->Pause();
    return reader_ != nullptr ? reader_->Pause() : OkStatus();
  }
  void AddSessionNote(BatchBuilder& /*builder*/, std::string_view code,
                      std::string_view text) override {
    writer_.AddNote(code, text);
    // A note gets its time when it is written, so it must not wait until a send is due.
    SendGathered();
  }
  void SendGathered() override { writer_.CatchUp(watermark_ns()); }
  void AddWakeups(std::vector<int>& fds) const override {
    if (syscalls_ != nullptr) syscalls_->AddWakeups(fds);
    if (probes_ != nullptr) probes_->AddWakeups(fds);
    if (reader_ != nullptr) reader_->AddWakeups(fds);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    uint64_t next_ns =
        syscalls_ != nullptr ? syscalls_->Settle(syscalls_->Collect(now_ns)) : kNever;
    const uint64_t until_ns = syscalls_ != nullptr ? syscalls_->watermark_ns() : now_ns;
    const StatusOr<uint64_t> perf_ns =
        probes_ != nullptr ? probes_->Drain(until_ns) : ReadPerf(until_ns);
    next_ns = std::min(next_ns, writer_.Flush(now_ns, watermark_ns()));
    return perf_ns.ok() ? std::min(*perf_ns, next_ns) : perf_ns;
  }

  void Stop(v1::Totals& totals) override {
    if (syscalls_ != nullptr) {
      syscalls_->Stop();
      syscalls_->Settle(kNever);
      filtered_out_ += syscalls_->filtered_out();
    }
    if (probes_ != nullptr) probes_->Stop(totals);
    if (reader_ != nullptr) reader_->Stop(*this, totals);
    writer_.Finish(watermark_ns(), totals);
    selection_.ReportMissedHits(context_.builder, totals);
    if (filtered_out_ != 0) AddTotal(totals, "filtered_out", filtered_out_);
    context_.builder.Flush(NowNs());
  }

 private:
  // Null if there is none.
  PerfReader* reader() const { return probes_ != nullptr ? &probes_->reader() : reader_.get(); }
  uint64_t watermark_ns() const {
    return reader() != nullptr ? reader()->watermark_ns() : syscalls_->watermark_ns();
  }
  uint64_t ReadPerf(uint64_t until_ns) {
    if (probes_ != nullptr) return probes_->Read(until_ns);
    return reader_ != nullptr ? reader_->Drain(until_ns, *this) : kNever;
  }

  // The kernel's string filters follow pointers, which a caller chooses as syscall arguments. And
  // the daemon must see every hit of a uprobe, to pair it and to charge for it.
  bool KernelFilters(const SelectedEvent& event) const {
    return PermissionsOf(context_.caller).use_kernel_filters && !event.user_event;
  }

  Status OpenReader() {
    PerfRequest request = MakeRequest();
    if (user_events_.size() == 0) {
      ASSIGN_OR_RETURN(reader_, PerfReader::Open(context_, std::move(request)));
      return OkStatus();
    }
    PerfEventRequest uprobe = RecordedEvent("a uprobe", 0);
    uprobe.is_uprobe = true;
    UprobeLayout layout = user_events_.MakeLayout(selection_.events, uprobe, request);
    ASSIGN_OR_RETURN(TrapCost cost, TrapCost::Measure());
    ASSIGN_OR_RETURN(probes_, UserProbes::Create(context_, std::move(layout), std::move(request),
                                                 std::move(cost), *this, options_.event_fork));
    user_events_.ReadFormats(*probes_);
    return OkStatus();
  }

  PerfEventRequest RecordedEvent(std::string name, uint64_t tracepoint_id) const {
    PerfEventRequest event{.name = std::move(name),
                           .attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, tracepoint_id),
                           .no_inherit = !options_.event_fork};
    perf_event_attr& attr = event.attr;
    attr.sample_period = 1;
    attr.sample_type = PERF_SAMPLE_RAW;
    if (options_.userstacktrace) RequestStacks(kUserStacks, attr);
    if (options_.stacktrace) {
      attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
      attr.exclude_callchain_kernel = 0;
      if (!options_.userstacktrace) attr.exclude_callchain_user = 1;
    }
    return event;
  }

  PerfRequest MakeRequest() const {
    PerfRequest request;
    if (options_.userstacktrace) request.mappings = TaskTable::kCodeMappings;
    for (const SelectedEvent& selected : selection_.events) {
      if (!IsPerfTracepoint(selected)) break;
      PerfEventRequest& event =
          request.events.emplace_back(RecordedEvent(Printable(selected.name), selected.format.id));
      // Some tracepoints count nanoseconds, and would otherwise give a sample for each.
      if (!selected.tracepoint.is_syscall()) event.attr.sample_type |= PERF_SAMPLE_PERIOD;
      if (!KernelFilters(selected) || selected.filter.empty()) continue;
      event.prepare = [&selected](int fd) {
        if (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, selected.filter.c_str()) == 0) return OkStatus();
        return Invalid("the kernel refuses the filter for {}", Printable(selected.name));
      };
    }
    scheduling_.Widen(request);
    return request;
  }

  void OnHit(const PerfSample& hit, size_t site) override {
    user_events_.OnHit(hit, site, [&](size_t event, std::string_view record) {
      PerfSample sample = hit;
      sample.event = selected_of_[event];
      sample.raw = record;
      if (sample.event != kUnselected) OnSample(sample);
    });
  }

  void OnChange(const TaskChange& change) override {
    user_events_.OnChange(change);
    writer_.OnChange(change, reader()->tasks());
  }
  void OnDetached(size_t /*owner*/) override { OnHitsMissed(NowNs()); }
  void OnHitsMissed(uint64_t time_ns) override {
    writer_.AddLoss(kProbesStage, std::nullopt, time_ns);
  }

  void OnSample(const PerfSample& sample) override {
    const std::optional<EventDecoder::PlanId> plan = scheduling_.PlanFor(sample);
    if (!plan) return;
    const Task& task = reader()->tasks().Find(sample.tid, sample.pid);
    const Filter& filter = filters_[sample.event];
    if (!filter.tests().empty() &&
        sample.raw.size() >= selection_.events[sample.event].format.fixed_size &&
        !filter.Matches(sample.raw, sample.cpu, task.comm())) {
      ++filtered_out_;
      return;
    }
    writer_.Add(*plan, sample, task, &reader()->tasks());
  }

  // Perf's earlier records come first, and bring the mappings up to this time.
  bool CatchUp(uint64_t time_ns) override {
    ReadPerf(time_ns);
    return reader() == nullptr || reader()->watermark_ns() >= time_ns;
  }
  void OnSyscallEvent(const PerfSample& call, const Task& task) override {
    PerfSample sample = call;
    sample.event = selected_of_type_[RecordType(call.raw.data())];
    writer_.Add(*scheduling_.PlanFor(sample), sample, task,
                reader() != nullptr ? &reader()->tasks() : nullptr);
  }
  void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) override {
    writer_.AddLoss(kKernelStage, count, time_ns);
  }

  void OnNote(std::string_view code, std::string_view text) override {
    writer_.AddNote(code, text);
  }

  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override {
    writer_.AddLoss(kKernelStage, count, time_ns, cpu);
    user_events_.Forget();
    const bool filters =
        std::ranges::any_of(filters_, [](const Filter& f) { return !f.tests().empty(); });
    if (filters && !std::exchange(noted_unfiltered_loss_, true)) {
      OnNote(kLossBeforeFilterCode, kLossBeforeFilterText);
    }
  }

  const SourceContext context_;
  const TraceOptions options_;
  // These two come before the reader, whose events hold their probes and files.
  UserEvents user_events_;
  EventSelection selection_;
  // By a user event's number: its index in the selection.
  std::vector<uint32_t> selected_of_;
  // The same by the type of a system call's record.
  absl::flat_hash_map<uint32_t, uint32_t> selected_of_type_;
  std::unique_ptr<SyscallEvents> syscalls_;
  CgroupScheduling scheduling_{context_};
  // For each event: what the kernel has not applied.
  std::vector<Filter> filters_;
  // With probes in user code the second is set, and has the reader. Neither is set if `syscalls_`
  // serves every event, without stacks.
  std::unique_ptr<PerfReader> reader_;
  std::unique_ptr<UserProbes> probes_;
  // After the reader, since its queue holds the mappings of the reader's tasks.
  EventWriter writer_;
  uint64_t filtered_out_ = 0;
  bool noted_unfiltered_loss_ = false;
};

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  const v1::EventsSpec& spec = context.spec.events();
  ASSIGN_OR_RETURN(TraceOptions options, ParseTraceOptions(spec.options()));
  if (spec.boot()) return CreateBootSource(context);
  options.stacktrace |= spec.stack();
  options.userstacktrace |= spec.user_stack();
  if (options.stacktrace) {
    RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::see_kernel_addresses,
                                      "a kernel stack (unlike --user-stack)"));
  }
  if (PermissionsOf(context.caller).see_other_tasks && context.target.kind == Target::kProcesses &&
      !std::ranges::equal(context.target.ids, context.session.target().pids(),
                          [](pid_t id, uint32_t named) { return std::cmp_equal(id, named); })) {
    SetProperty(context.grant.mutable_properties(), kTargetPidsProperty,
                fmt::format("{}", fmt::join(context.target.ids, ",")));
  }
  if (PermissionsOf(context.caller).use_tracefs && context.target.kind != Target::kCgroup &&
      !options.userstacktrace && !SelectsUserProbes(spec) && InFirstPidNamespace()) {
    return CreateInstanceEventsSource(context, options);
  }
  auto source = std::make_unique<PerfEventsSource>(context, options);
  RETURN_IF_ERROR(source->Open());
  return source;
}

const Registered<SourceKind> kEvents({
    .kind = v1::SourceSpec::kEvents,
    .create = Create,
    .needs_target = [](const v1::SourceSpec& spec) { return !spec.events().boot(); },
});

const Registered<RowMetric> kEventsMetric({.name = "tracerd_events_total",
                                           .help = "Trace events delivered.",
                                           .row_type = "event",
                                           .label = "event"});

}  // namespace
}  // namespace tracerd::sources::events
