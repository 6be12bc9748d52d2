// User calls that the daemon pairs, from a record of each hit of a uprobe.
#include "daemon/kernel/probes/user_probes.h"
#include "daemon/sources/latency/probe_clock.h"
#include "daemon/sources/latency/recorded_calls.h"
#include "daemon/sources/latency/user_call_output.h"

namespace tracerd::sources::latency {
namespace {

CallPairing::Exits ExitsOf(const CallRequest& request) {
  return request.uretprobe ? CallPairing::kUserReturnProbes : CallPairing::kInstructions;
}

class RecordedUserSource final : public RecordedCalls, UprobeSink {
 public:
  explicit RecordedUserSource(const std::shared_ptr<CallSetup>& setup)
      : RecordedCalls(setup, ExitsOf(setup->request), output_),
        UprobeSink(setup->context.builder),
        output_(*setup) {}

  Status Open() {
    UprobeLayout layout = MakeLayout();
    PerfRequest request;
    request.events.assign(layout.events.size(), RecordedEvent(0));
    for (PerfEventRequest& event : request.events) event.is_uprobe = true;
    if (request_.stack) RequestStacks(UserCallOutput::kStacks, request.events.front().attr);
    if (request_.wants_callers()) request.mappings = TaskTable::kCodeMappings;
    const size_t events = layout.events.size();
    ASSIGN_OR_RETURN(TrapCost cost, TrapCost::Measure());
    ASSIGN_OR_RETURN(probes_, UserProbes::Create(context_, std::move(layout), std::move(request),
                                                 std::move(cost), *this));
    RETURN_IF_ERROR(output_.Follow(reader()));
    for (size_t event = 0; event < events; ++event) layouts_.emplace_back(probes_->format(event));
    return OkStatus();
  }

 private:
  // The exits are in the first event. Only they need a copy of the stack, so with stacks the other
  // sites have a second.
  UprobeLayout MakeLayout() const {
    const std::vector<PlannedSite>& sites = setup_->plan.sites;
    const bool has_exits = std::ranges::any_of(sites, &PlannedSite::exit);
    const bool only_exits = std::ranges::all_of(sites, &PlannedSite::exit);
    const bool splits = request_.uretprobe || (request_.stack && has_exits && !only_exits);
    UprobeLayout layout;
    layout.events.push_back(
        {request_.uretprobe ? ProbeDefinition::kOnReturn : ProbeDefinition::kOnHit, 0});
    if (splits) layout.events.push_back({.recorded_as = 1});
    layout.AddPlan(
        setup_->plan, [&](size_t site) { return splits && !sites[site].exit; },
        [&](size_t site) { return Fetches(site); });
    if (request_.uretprobe) layout.AddReturnProbes(0, Fetches(std::nullopt));
    return layout;
  }

  Status Start() override {
    BeforeStart();
    return probes_->Start();
  }
  Status Pause() override {
    BeforePause();
    return probes_->Pause();
  }
  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    ASSIGN_OR_RETURN(const uint64_t next_ns, probes_->Drain(now_ns));
    const uint64_t wanted_ns = AfterDrain(next_ns);
    return std::min(wanted_ns, output_.due_ns());
  }
  void Stop(v1::Totals& totals) override {
    BeforePause();
    probes_->Stop(totals, /*always_note_cost=*/request_.count_only);
    output_.Finish(totals);
    AfterStop(totals);
  }

  void AddWakeups(std::vector<int>& fds) const override { probes_->AddWakeups(fds); }

  PerfReader& reader() const override { return probes_->reader(); }
  void ReadUpTo(uint64_t time_ns) override { probes_->Read(time_ns); }

  void OnHit(const PerfSample& sample, size_t site) override {
    if (!Take(sample, layouts_[sample.event])) return;
    clock_ = &clocks_[hit_.stack];
    const std::vector<PlannedSite>& sites = setup_->plan.sites;
    if (site < sites.size()) {
      at_jump_ = sites[site].exit == PlannedSite::kJumpAway;
      orphans_ += ApplyHit(pairing_, sites[site], hit_,
                           [&](uint32_t function) { Enter(function, clock_->cost_ns()); });
    } else {
      orphans_ += !pairing_.Exit(hit_.stack, hit_.position, hit_.return_address);
    }
    clock_->AddHit(probes_->cost_ns(site));
  }

  void OnReturned(const OpenCall& call) override {
    const bool is_in_register =
        setup_->plan.functions[call.function].convention != PlannedFunction::kGoAssembly;
    AddReturned(call, clock_->Duration(call, hit_.stack.tid, sample_->time_ns),
                is_in_register && !at_jump_);
  }

  void OnChange(const TaskChange& change) override {
    ApplyTaskChange(pairing_, setup_->plan, change);
    output_.OnChange(change);
    if (change.kind != TaskChange::kExit) return;
    const auto pid = static_cast<uint32_t>(change.pid);
    clocks_.erase({pid, static_cast<uint32_t>(change.tid)});
    if (change.tid != change.pid) return;
    // Goroutines end with their process.
    absl::erase_if(
        clocks_, [&](const auto& entry) { return entry.first.pid == pid && entry.first.tid == 0; });
  }

  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override {
    AddLoss(count, time_ns, cpu);
  }
  void OnNote(std::string_view code, std::string_view text) override {
    output_.WriteNote(code, text);
  }
  void OnHitsMissed(uint64_t time_ns) override { results_.AddMissedHits(time_ns); }
  void OnDetached(size_t owner) override { results_.MarkPartial(owner); }

  CallerSite CallerOfHit() override {
    return {reader().tasks().Space(sample_->pid), hit_.return_address};
  }

  // By event.
  std::vector<HitLayout> layouts_;
  std::unique_ptr<UserProbes> probes_;
  UserCallOutput output_;
  absl::flat_hash_map<CallStackId, ProbeClock> clocks_;
  // The clock of the current hit's thread or goroutine.
  ProbeClock* clock_ = nullptr;
  bool at_jump_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> MakeRecordedUserSource(std::shared_ptr<CallSetup> setup) {
  auto source = std::make_unique<RecordedUserSource>(setup);
  RETURN_IF_ERROR(source->Open());
  return source;
}

}  // namespace tracerd::sources::latency
