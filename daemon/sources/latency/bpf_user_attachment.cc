// Attaches the timing programs to the uprobes of user functions.
#include "daemon/kernel/probes/user_probes.h"
#include "daemon/sources/latency/bpf_attachment.h"

namespace tracerd::sources::latency {
namespace {

constexpr uint64_t kSitesPerEvent = 4096;

// A program knows a uprobe only by its address within a page, so that must differ within an event.
std::vector<size_t> SpreadOverEvents(const std::vector<PlannedSite>& sites) {
  absl::flat_hash_map<uint64_t, size_t> taken;
  std::vector<size_t> event_of;
  for (const PlannedSite& site : sites) event_of.push_back(taken[site.address % kSitesPerEvent]++);
  return event_of;
}

// Plantings count from 1 and the programs count them from 0, since copy 0 is loaded already and
// each other copy takes the verifier as long again.
uint32_t InPrograms(uint32_t planting) { return planting - 1; }

class UserAttachment final : public BpfAttachment, UprobeSink {
 public:
  UserAttachment(CallSetup& setup, CallResults& results)
      : UprobeSink(setup.context.builder),
        setup_(setup),
        results_(results),
        counted_hits_(setup.plan.sites.size()) {}

  Status Open() {
    const std::vector<PlannedSite>& sites = setup_.plan.sites;
    if (sites.empty()) return Corrupt("the symbol helper gave no place to probe");
    const Target& target = setup_.context.target;
    ASSIGN_OR_RETURN(TrapCost cost, TrapCost::Measure());
    // For a target of processes no filter is needed, since only they have the breakpoints.
    const bool filters = target.kind == Target::kThreads || target.kind == Target::kCgroup;
    ASSIGN_OR_RETURN(programs_,
                     CallPrograms::Load(setup_, {.filters_tasks = filters, .cost = &cost}));
    // No copy handles hits until the first planting is complete.
    OnPlanted(0);
    const std::vector<size_t> event_of = SpreadOverEvents(sites);
    for (uint32_t i = 0; i < sites.size(); ++i) {
      const PlannedSite& site = sites[i];
      RETURN_IF_ERROR(
          programs_->AddSite(event_of[i] * kSitesPerEvent + site.address % kSitesPerEvent,
                             {.function = static_cast<uint16_t>(site.enters.value_or(0)),
                              .is_entry = site.enters.has_value(),
                              .exit = site.exit,
                              .index = i,
                              .cost_ns = static_cast<uint32_t>(cost.ns(site.emulated))}));
    }
    ASSIGN_OR_RETURN(probes_, UserProbes::Create(setup_.context, MakeLayout(event_of),
                                                 {.may_widen = true}, std::move(cost), *this));
    return OkStatus();
  }

  Status Start() override { return probes_->Start(); }
  Status Pause() override { return probes_->Pause(); }
  void AddWakeups(std::vector<int>& fds) const override { probes_->AddWakeups(fds); }
  StatusOr<uint64_t> Drain(uint64_t now_ns) override { return probes_->Drain(now_ns); }
  void Stop(v1::Totals& totals) override { probes_->Stop(totals); }

 private:
  UprobeEvent EventFor(CallPrograms::Program program, size_t number) const {
    const auto load = [this, program, number](uint32_t planting) {
      return programs_->Instance(program, InPrograms(planting) << CALL_PLANTING_SHIFT | number, {});
    };
    return {program == CallPrograms::kReturn ? ProbeDefinition::kOnReturn : ProbeDefinition::kOnHit,
            std::nullopt, load};
  }

  UprobeLayout MakeLayout(const std::vector<size_t>& event_of) const {
    UprobeLayout layout;
    if (setup_.request.uretprobe) layout.events.push_back(EventFor(CallPrograms::kReturn, 0));
    const size_t first_event = layout.events.size();
    for (size_t event = 0; event <= std::ranges::max(event_of); ++event) {
      layout.events.push_back(EventFor(CallPrograms::kHit, event));
    }
    // The programs read the registers themselves.
    layout.AddPlan(
        setup_.plan, [&](size_t site) { return first_event + event_of[site]; },
        [](size_t /*site*/) { return std::vector<ProbeFetch>(); });
    if (setup_.request.uretprobe) layout.AddReturnProbes(0, {});
    return layout;
  }

  void OnPlanted(uint32_t planting) override { programs_->state().planting = InPrograms(planting); }

  void AddHits(std::span<uint64_t> hits_by_site) override {
    const size_t sites = counted_hits_.size();
    for (size_t site = 0; site < sites; ++site) {
      const uint32_t count = programs_->state().hits[site % CALL_COUNTED_SITES];
      const uint32_t hits = count - std::exchange(counted_hits_[site], count);
      hits_by_site[site] += hits;
      // A return probe is hit as often as its entry.
      if (setup_.request.uretprobe) hits_by_site[sites + site] += hits;
    }
  }

  void OnDetached(size_t owner) override { results_.MarkPartial(owner); }
  void OnHitsMissed(uint64_t time_ns) override { results_.AddMissedHits(time_ns); }

  CallSetup& setup_;
  CallResults& results_;
  // By site: the programs' count at the last look.
  std::vector<uint32_t> counted_hits_;
  std::unique_ptr<UserProbes> probes_;
};

}  // namespace

StatusOr<std::unique_ptr<BpfAttachment>> AttachToUserFunctions(CallSetup& setup,
                                                               CallResults& results) {
  auto attachment = std::make_unique<UserAttachment>(setup, results);
  RETURN_IF_ERROR(attachment->Open());
  return attachment;
}

}  // namespace tracerd::sources::latency
