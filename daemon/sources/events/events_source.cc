// The events source. A tracefs instance serves it where one can. Perf events serve the rest: scope
// `own`, whose access the kernel ends at a set-uid exec; cgroups, of which tracefs knows nothing;
// user stacks, of which tracefs gives only 8 frames, by frame pointers; and probes in user code,
// which tracefs would plant in every process.
#include <sys/ioctl.h>

#include "daemon/host/proc.h"
#include "daemon/kernel/events/instance_source.h"
#include "daemon/policy/permissions.h"
#include "daemon/sources/events/boot_source.h"
#include "daemon/sources/events/cgroup_scheduling.h"
#include "daemon/sources/events/event_writer.h"
#include "daemon/sources/events/user_events.h"
#include "lib/stream/target_side.h"
#include "lib/tracefmt/filter.h"

namespace tracerd::sources::events {
namespace {

constexpr uint32_t kUnselected = UINT32_MAX;

class PerfEventsSource final : public Source, private UprobeSink {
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
    // The kernel's events come first, so that each has the same index here as in the request.
    std::ranges::stable_partition(selection_.events,
                                  [](const SelectedEvent& event) { return !event.user_event; });
    selected_of_.resize(user_events_.size(), kUnselected);
    for (const SelectedEvent& event : selection_.events) {
      if (event.user_event) selected_of_[*event.user_event] = filters_.size();
      scheduling_.AddEvent(event.name, event.format, writer_.decoder());
      Filter& filter = filters_.emplace_back();
      if (!KernelFilters(event)) {
        ASSIGN_OR_RETURN(filter, Filter::Parse(event.filter, event.format));
      }
    }
    RETURN_IF_ERROR(OpenReader());
    RETURN_IF_ERROR(writer_.Start(reader()));
    SetProperty(context_.grant.mutable_properties(), "method", "perf");
    SetProperty(context_.grant.mutable_properties(), "events", selection_.events.size());
    return OkStatus();
  }

  Status Start() override {
    if (probes_ == nullptr) {
      // This brings the processes that a resume attaches to up to date.
      reader_->Drain(NowNs(), *this);
      return reader_->Start();
    }
    probes_->Read(NowNs());
    user_events_.Forget();
    return probes_->Start();
  }
  Status Pause() override { return probes_ != nullptr ? probes_->Pause() : reader_->Pause(); }
  void AddSessionNote(BatchBuilder& /*builder*/, std::string_view code,
                      std::string_view text) override {
    writer_.AddNote(code, text);
    // A note gets its time when it is written, so it must not wait until a send is due.
    SendGathered();
  }
  void SendGathered() override { writer_.CatchUp(reader().watermark_ns()); }
  void AddWakeups(std::vector<int>& fds) const override {
    probes_ != nullptr ? probes_->AddWakeups(fds) : reader_->AddWakeups(fds);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    StatusOr<uint64_t> next_ns =
        probes_ != nullptr ? probes_->Drain(now_ns) : reader_->Drain(now_ns, *this);
    const uint64_t due_ns = writer_.Flush(now_ns, reader().watermark_ns());
    return next_ns.ok() ? std::min(*next_ns, due_ns) : next_ns;
  }

  void Stop(v1::Totals& totals) override {
    probes_ != nullptr ? probes_->Stop(totals) : reader_->Stop(*this, totals);
    writer_.Finish(reader().watermark_ns(), totals);
    selection_.ReportMissedHits(context_.builder, totals);
    if (filtered_out_ != 0) AddTotal(totals, "filtered_out", filtered_out_);
    context_.builder.Flush(NowNs());
  }

 private:
  PerfReader& reader() const { return probes_ != nullptr ? probes_->reader() : *reader_; }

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
      if (selected.user_event) break;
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
    writer_.OnChange(change, reader().tasks());
  }
  void OnDetached(size_t /*owner*/) override { OnHitsMissed(NowNs()); }
  void OnHitsMissed(uint64_t time_ns) override {
    writer_.AddLoss(kProbesStage, std::nullopt, time_ns);
  }

  void OnSample(const PerfSample& sample) override {
    const std::optional<EventDecoder::PlanId> plan = scheduling_.PlanFor(sample);
    if (!plan) return;
    const Task& task = reader().tasks().Find(sample.tid, sample.pid);
    const Filter& filter = filters_[sample.event];
    if (!filter.tests().empty() &&
        sample.raw.size() >= selection_.events[sample.event].format.fixed_size &&
        !filter.Matches(sample.raw, sample.cpu, task.comm())) {
      ++filtered_out_;
      return;
    }
    writer_.Add(*plan, sample, task, reader().tasks());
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
      OnNote("loss_before_filter",
             "the count of lost events includes those that the filter would "
             "have left out");
    }
  }

  const SourceContext context_;
  const TraceOptions options_;
  // These two come before the reader, whose events hold their probes and files.
  UserEvents user_events_;
  EventSelection selection_;
  // By a user event's number: its index in the selection.
  std::vector<uint32_t> selected_of_;
  CgroupScheduling scheduling_{context_};
  // For each event: what the kernel has not applied.
  std::vector<Filter> filters_;
  // With probes in user code the second is set, and has the reader.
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

}  // namespace
}  // namespace tracerd::sources::events
