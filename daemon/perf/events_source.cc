// The events source. A tracefs instance serves it where one can. Perf events serve the rest: scope
// `own`, whose access the kernel ends at a set-uid exec; cgroups, of which tracefs knows nothing;
// and user stacks, of which tracefs gives only 8 frames, by frame pointers.
#include <sys/ioctl.h>

#include <cerrno>

#include "daemon/events/filter.h"
#include "daemon/ftrace/boot_source.h"
#include "daemon/ftrace/instance_source.h"
#include "daemon/host/proc.h"
#include "daemon/perf/cgroup_scheduling.h"
#include "daemon/perf/perf_attr.h"
#include "daemon/perf/perf_reader.h"
#include "daemon/perf/sample_stacks.h"
#include "lib/stream/target_side.h"

namespace tracerd {
namespace {

// Each event takes this much of its ring, so it is less than a profile's.
constexpr StackOptions kUserStacks = {.stack_bytes = 16 << 10, .kernel = false};

class PerfEventsSource final : public Source, private PerfSink {
 public:
  PerfEventsSource(const SourceContext& context, const TraceOptions& options,
                   EventSelection selection)
      : PerfSink(context.builder),
        context_(context),
        options_(options),
        selection_(std::move(selection)),
        decoder_(context.builder,
                 DecoderOptionsFor(context.caller, options.stacktrace, options.userstacktrace)) {}

  Status Open() {
    for (const SelectedEvent& event : selection_.events) {
      scheduling_.AddEvent(event.name, event.format, decoder_);
      Filter& filter = filters_.emplace_back();
      // The kernel's string filters follow pointers, which a caller chooses as syscall arguments.
      if (!context_.caller.has_host_scope()) {
        ASSIGN_OR_RETURN(filter, Filter::Parse(event.filter, event.format));
      }
    }
    if (options_.userstacktrace) user_stacks_.emplace(context_.caller, kUserStacks);

    const bool inherits_uprobes =
        context_.target.kind == Target::kProcesses && options_.event_fork &&
        std::ranges::any_of(selection_.events, &SelectedEvent::in_user_code);
    auto reader = PerfReader::Open(context_, MakeRequest(inherits_uprobes));
    if (inherits_uprobes && ErrnoOf(reader.status()) == EINVAL) {
      reader = PerfReader::Open(context_, MakeRequest(false));
      *context_.grant.add_notes() =
          MakeNote("lower_bound",
                   "this kernel can miss uprobe hits, without saying so, while the target's "
                   "threads or children come and go; Linux 6.12 and scope host do not");
    }
    ASSIGN_OR_RETURN(reader_, std::move(reader));
    decoder_.Prepare();
    SetProperty(context_.grant.mutable_properties(), "method", "perf");
    SetProperty(context_.grant.mutable_properties(), "events", selection_.events.size());
    return OkStatus();
  }

  Status Start() override { return reader_->Start(); }
  Status Pause() override { return reader_->Pause(); }
  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    const uint64_t next_ns = reader_->Drain(now_ns, *this);
    context_.builder.Flush(reader_->watermark_ns());
    return next_ns;
  }

  void Stop(v1::Totals& totals) override {
    reader_->Stop(*this, totals);
    selection_.ReportMissedHits(context_.builder, totals);
    if (filtered_out_ != 0) AddTotal(totals, "filtered_out", filtered_out_);
    context_.builder.Flush(NowNs());
  }

 private:
  PerfRequest MakeRequest(bool inherits_uprobes) const {
    PerfRequest request;
    if (options_.userstacktrace) request.mappings = TaskTable::kCodeMappings;
    for (const SelectedEvent& selected : selection_.events) {
      PerfEventRequest& event = request.events.emplace_back(
          PerfEventRequest{.name = Printable(selected.name),
                           .attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, selected.format.id),
                           .no_inherit = !options_.event_fork});
      perf_event_attr& attr = event.attr;
      attr.sample_period = 1;
      attr.sample_type = PERF_SAMPLE_RAW;
      // Some tracepoints count nanoseconds, and would otherwise give a sample for each.
      if (!selected.tracepoint.is_syscall()) attr.sample_type |= PERF_SAMPLE_PERIOD;
      if (inherits_uprobes && selected.in_user_code) attr.sample_type |= kKeepsInheritedUprobes;
      if (options_.userstacktrace) RequestStacks(kUserStacks, attr);
      if (options_.stacktrace) {
        attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
        attr.exclude_callchain_kernel = 0;
        if (!options_.userstacktrace) attr.exclude_callchain_user = 1;
      }
      if (!context_.caller.has_host_scope() || selected.filter.empty()) continue;
      event.prepare = [&selected](int fd) {
        if (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, selected.filter.c_str()) == 0) return OkStatus();
        return Invalid("the kernel refuses the filter for {}", Printable(selected.name));
      };
    }
    scheduling_.Widen(request);
    return request;
  }

  void OnSample(const PerfSample& sample) override {
    const std::optional<EventDecoder::PlanId> plan = scheduling_.PlanFor(sample);
    if (!plan) return;
    const Task& task = reader_->tasks().Find(sample.tid, sample.pid);
    const Filter& filter = filters_[sample.event];
    if (!filter.tests().empty() &&
        sample.raw.size() >= selection_.events[sample.event].format.fixed_size &&
        !filter.Matches(sample.raw, sample.cpu, task.comm())) {
      ++filtered_out_;
      return;
    }
    if (sample.late) context_.builder.CountLateRow();
    if (options_.stacktrace || user_stacks_) {
      DecodeWithStacks(*plan, sample);
    } else {
      decoder_.Decode(*plan, {sample.time_ns, sample.cpu, static_cast<uint32_t>(sample.tid), task},
                      sample.raw);
    }
    context_.builder.FlushIfFull();
  }

  void DecodeWithStacks(EventDecoder::PlanId plan, PerfSample sample) {
    const uint32_t stack = decoder_.AddKernelStack(
        reinterpret_cast<const char*>(sample.kernel_chain.data()), sample.kernel_chain.size());
    uint32_t user_stack = 0;
    if (user_stacks_ && sample.user_abi != PERF_SAMPLE_REGS_ABI_NONE) {
      sample.kernel_chain = {};
      user_stack =
          user_stacks_->StackOf(context_.builder, sample, reader_->tasks().Space(sample.pid));
    }
    decoder_.Decode(plan,
                    {sample.time_ns, sample.cpu, static_cast<uint32_t>(sample.tid),
                     reader_->tasks().Find(sample.tid, sample.pid), stack, user_stack},
                    sample.raw);
  }

  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override {
    PerfSink::OnLoss(count, time_ns, cpu);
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
  // Before the reader, whose events hold its probes.
  EventSelection selection_;
  EventDecoder decoder_;
  CgroupScheduling scheduling_{context_};
  // For each event: what the kernel has not applied.
  std::vector<Filter> filters_;
  std::optional<SampleStacks> user_stacks_;
  std::unique_ptr<PerfReader> reader_;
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
    RETURN_IF_ERROR(RequireHostScope(context.caller, "a kernel stack (unlike --user-stack)"));
  }
  if (context.caller.has_host_scope() && context.target.kind == Target::kProcesses &&
      !std::ranges::equal(context.target.ids, context.session.target().pids(),
                          [](pid_t id, uint32_t named) { return std::cmp_equal(id, named); })) {
    SetProperty(context.grant.mutable_properties(), kTargetPidsProperty,
                fmt::format("{}", fmt::join(context.target.ids, ",")));
  }
  if (context.caller.has_host_scope() && context.target.kind != Target::kCgroup &&
      !options.userstacktrace && InFirstPidNamespace()) {
    return CreateInstanceEventsSource(context, options);
  }
  ASSIGN_OR_RETURN(EventSelection selection, SelectEvents(context));
  auto source = std::make_unique<PerfEventsSource>(context, options, std::move(selection));
  RETURN_IF_ERROR(source->Open());
  return source;
}

const Registered<SourceKind> kEvents({
    .kind = v1::SourceSpec::kEvents,
    .create = Create,
    .needs_target = [](const v1::SourceSpec& spec) { return !spec.events().boot(); },
});

}  // namespace
}  // namespace tracerd
