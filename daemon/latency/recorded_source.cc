// Calls that the daemon pairs, from a record of each probe hit. The probes are defined in tracefs
// and read as perf events, which serve every kind of target and both scopes.
#include <algorithm>

#include "daemon/latency/call_probes.h"
#include "daemon/latency/hit_record.h"
#include "daemon/latency/kernel_call_namer.h"
#include "daemon/latency/probe_cost.h"
#include "daemon/latency/user_call_namer.h"
#include "daemon/perf/perf_attr.h"
#include "daemon/perf/perf_reader.h"
#include "lib/stream/schema.h"

namespace tracerd {
namespace {

CallPairing::Exits ExitsOf(const CallRequest& request) {
  if (!request.is_user()) return CallPairing::kKernelReturnProbes;
  return request.uretprobe ? CallPairing::kUserReturnProbes : CallPairing::kInstructions;
}

class RecordedCallSource final : public Source, PerfSink, CallPairing::Sink {
 public:
  explicit RecordedCallSource(std::shared_ptr<CallSetup> setup)
      : PerfSink(setup->context.builder),
        setup_(std::move(setup)),
        context_(setup_->context),
        request_(setup_->request),
        kernel_namer_(context_.builder),
        user_namer_(*setup_),
        results_(context_, request_, setup_->plan,
                 request_.is_user() ? static_cast<CallNamer&>(user_namer_) : kernel_namer_),
        pairing_(ExitsOf(request_), *this) {}

  Status Open() {
    ASSIGN_OR_RETURN(probes_, DefineProbes());
    for (const ProbeDefinition* probe : probes_.All()) layouts_.emplace_back(probe->format());
    RETURN_IF_ERROR(OpenReader());
    const std::string_view in_user = request_.uretprobe ? "uretprobe" : "uprobe";
    SetProperty(context_.grant.mutable_properties(), "method",
                request_.is_user() ? in_user : "tracefs");
    SetProperty(context_.grant.mutable_properties(), "paired_in", "daemon");
    return OkStatus();
  }

  Status Start() override {
    const uint64_t now_ns = NowNs();
    results_.Start(now_ns);
    if (paused_ns_ != kNever) {
      reader_->Drain(now_ns, *this);
      pairing_.Forget();
      paused_ns_ = kNever;
    }
    return reader_->Start();
  }
  Status Pause() override {
    paused_ns_ = std::min(paused_ns_, NowNs());
    return reader_->Pause();
  }
  void Clear() override {
    reader_->Drain(NowNs(), *this);
    results_.Clear();
  }
  void SendGathered() override { results_.SendTotals(); }
  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    const uint64_t next_ns = reader_->Drain(now_ns, *this);
    results_.AdvanceTo(reader_->watermark_ns());
    results_.Flush(reader_->watermark_ns());
    // The watermark trails the clock a little.
    return std::min(next_ns, std::min(results_.next_ns(), next_ns) + kMillisecond);
  }

  void Stop(v1::Totals& totals) override {
    paused_ns_ = std::min(paused_ns_, NowNs());
    reader_->Stop(*this, totals);
    pairing_.EndAll();
    const uint64_t end_ns = NowNs();
    missed_ += CountMissedCalls(probes_);
    if (missed_ != 0) results_.AddLoss(missed_, end_ns);
    AddTotal(totals, "probe_hits", cost_.hits());
    if (request_.count_only) {
      if (cost_.hits() != 0) context_.builder.AddNote("probe_cost", cost_.Describe());
    } else {
      ReportOrphans(orphans_, context_.builder, totals);
    }
    results_.Finish(end_ns);
    results_.Flush(end_ns);
  }

 private:
  StatusOr<CallProbes> DefineProbes() {
    const SiteFetches fetches = [&](std::optional<size_t> index) {
      return HitFetches(*setup_, index);
    };
    CallPlan& plan = setup_->plan;
    if (!request_.is_user()) return DefineKernelProbes(plan, !request_.count_only, fetches);
    // Only exits need a copy of the stack, so with stacks the others have a second event.
    const bool split = request_.stack && std::ranges::any_of(plan.sites, &PlannedSite::exit);
    std::vector<size_t> event_of;
    for (const PlannedSite& site : plan.sites) event_of.push_back(split && !site.exit);
    return DefineUserProbes(plan, event_of, request_.uretprobe, fetches);
  }

  PerfRequest MakeRequest(uint64_t sample_type) const {
    PerfRequest request;
    for (const ProbeDefinition* probe : probes_.All()) {
      perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, probe->format().id);
      attr.sample_period = 1;
      attr.sample_type = sample_type | PERF_SAMPLE_RAW;
      if (request_.stack && request.events.empty()) {
        RequestStacks(request_.is_user()
                          ? UserCallNamer::kStacks
                          : StackOptions{.unwind = StackOptions::kFramePointers, .user = false},
                      attr);
      }
      request.events.push_back({.name = "a probe", .attr = attr});
    }
    if (request_.is_user() && request_.wants_callers()) request.mappings = TaskTable::kCodeMappings;
    return request;
  }

  Status OpenReader() {
    const bool inherits = request_.is_user() && context_.target.kind == Target::kProcesses;
    auto reader = PerfReader::Open(context_, MakeRequest(inherits ? kKeepsInheritedUprobes : 0));
    if (inherits && ErrnoOf(reader.status()) == EINVAL) {
      PerfRequest request = MakeRequest(0);
      request.cpu_wide = context_.caller.has_host_scope();
      may_lose_hits_ = !request.cpu_wide;
      // An event that is not inherited keeps the first generation's contexts from being swapped.
      if (may_lose_hits_) {
        request.events.push_back({.name = "dummy",
                                  .attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY),
                                  .no_inherit = true});
      }
      reader = PerfReader::Open(context_, std::move(request));
      if (reader.ok() && !may_lose_hits_) *context_.grant.add_notes() = HostWideUprobesNote();
    }
    ASSIGN_OR_RETURN(reader_, std::move(reader));
    return OkStatus();
  }

  void OnSample(const PerfSample& sample) override {
    const auto layout = std::ranges::find_if(
        layouts_, [&](const HitLayout& candidate) { return candidate.Describes(sample.raw); });
    if (layout == layouts_.end() || sample.time_ns > paused_ns_) return;
    results_.AdvanceTo(sample.time_ns);
    cost_.OnHit(sample.tid, sample.time_ns);
    sample_ = &sample;
    hit_ = layout->Read(sample.raw);
    CallStackId id{static_cast<uint32_t>(sample.pid), static_cast<uint32_t>(sample.tid)};
    if (hit_.goroutine != 0) id = {id.pid, 0, hit_.goroutine};
    if (sample.tid == 0) id.other = sample.cpu;

    if (!hit_.index) {
      orphans_ += !pairing_.Exit(id, hit_.position, hit_.return_address);
    } else if (!request_.is_user()) {
      if (*hit_.index < setup_->plan.functions.size()) Enter(id, *hit_.index);
    } else if (*hit_.index < setup_->plan.sites.size()) {
      OnUserSite(id, setup_->plan.sites[*hit_.index]);
    }
  }

  void OnUserSite(const CallStackId& id, const PlannedSite& site) {
    if (site.enters && !pairing_.TakeRestart(id, hit_.position)) Enter(id, *site.enters);
    if ((site.taken_when >> hit_.flags & 1) == 0) return;
    if (site.restarts) {
      pairing_.Restart(id, hit_.position);
    } else if (site.exit && !pairing_.Exit(id, hit_.position, hit_.return_address)) {
      orphans_ += site.exit == PlannedSite::kReturn;
    }
  }

  void Enter(const CallStackId& id, uint32_t function) {
    if (request_.count_only) return results_.Add(function, CallerPlace(), Tally::Of(0));
    OpenCall call{.function = function,
                  .position = hit_.position,
                  .start_ns = sample_->time_ns,
                  .return_address = hit_.return_address,
                  .hands_over = setup_->plan.functions[function].hands_over,
                  .wanted = setup_->filter.empty() || setup_->filter.Matches(hit_.arguments)};
    if (request_.by == CallRequest::kByComm) call.group = CallResults::CommGroup(Comm());
    if (request_.by == CallRequest::kByPid) call.group[0] = sample_->pid;
    if (!pairing_.Enter(id, call)) missed_ += call.wanted;
  }

  void OnReturned(const OpenCall& call) override {
    const uint64_t duration_ns = sample_->time_ns - std::min(sample_->time_ns, call.start_ns);
    if (duration_ns < request_.slower_than_ns) return;
    const CallGroup caller = request_.wants_callers() ? CallerPlace() : CallGroup{};
    results_.Add(call.function, request_.by == CallRequest::kByCaller ? caller : call.group,
                 Tally::Of(duration_ns));
    if (!request_.each) return;
    const uint32_t stack = request_.stack ? AddStack(call) : 0;
    results_.AddCall({.function = call.function,
                      .time_ns = sample_->time_ns,
                      .duration_ns = duration_ns,
                      .value = hit_.value,
                      .cpu = sample_->cpu,
                      .pid = static_cast<uint32_t>(sample_->pid),
                      .tid = static_cast<uint32_t>(sample_->tid),
                      .comm = Comm(),
                      .caller = caller,
                      .stack = stack});
  }

  void OnUnfinished(const OpenCall& call) override {
    results_.AddUnfinished(call.function, call.group, 1);
  }

  void OnExec(pid_t pid, uint64_t /*time_ns*/) override {
    if (request_.is_user()) pairing_.EndProcess(pid);
  }

  void OnExit(pid_t tid, uint64_t time_ns) override {
    // In the kernel a task goes on making calls after its exit has been recorded.
    if (!request_.is_user()) return;
    const pid_t pid = reader_->tasks().Find(tid).pid();
    pairing_.EndThread(pid, tid);
    if (tid == pid && has_goroutines_) pairing_.EndProcess(pid);
    if (!may_lose_hits_ || std::ranges::count(context_.target.ids, tid) != 0) return;
    may_lose_hits_ = false;
    results_.AddLoss(std::nullopt, time_ns);
    context_.builder.AddNote("lower_bound",
                             "before Linux 6.12, probes on your own processes can miss calls once "
                             "threads or children exit, so the counts are lower bounds");
  }

  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override {
    results_.AddLoss(count, time_ns, cpu);
    pairing_.Forget();
  }

  const std::string& Comm() { return reader_->tasks().Find(sample_->tid, sample_->pid).comm(); }

  CallGroup CallerPlace() {
    if (!request_.is_user()) return {0, hit_.return_address};
    return user_namer_.PlaceOf(reader_->tasks().Space(sample_->pid), hit_.return_address);
  }

  uint32_t AddStack(const OpenCall& call) {
    if (request_.is_user())
      return user_namer_.AddStack(*sample_, reader_->tasks().Space(sample_->pid));
    return kernel_namer_.AddStack(setup_->plan.functions[call.function], hit_.return_address,
                                  sample_->kernel_chain, most_chain_frames_);
  }

  const std::shared_ptr<CallSetup> setup_;
  const SourceContext& context_;
  const CallRequest& request_;
  const bool has_goroutines_ = std::ranges::any_of(setup_->plan.sites, &PlannedSite::on_goroutine);
  const size_t most_chain_frames_ = MaxCallchainFrames();
  KernelCallNamer kernel_namer_;
  UserCallNamer user_namer_;
  CallResults results_;
  CallPairing pairing_;
  CallProbes probes_;
  std::vector<HitLayout> layouts_;
  // After the probes, which cannot be removed while it has them open.
  std::unique_ptr<PerfReader> reader_;

  // The hit that is being handled.
  const PerfSample* sample_ = nullptr;
  Hit hit_;

  bool may_lose_hits_ = false;
  // Events are turned off one by one, so later records may be entries without their exits.
  uint64_t paused_ns_ = kNever;
  uint64_t orphans_ = 0;
  uint64_t missed_ = 0;
  ProbeCost cost_;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> MakeRecordedCallSource(std::shared_ptr<CallSetup> setup) {
  auto source = std::make_unique<RecordedCallSource>(std::move(setup));
  RETURN_IF_ERROR(source->Open());
  return source;
}

}  // namespace tracerd
