#include "daemon/kernel/probes/user_probes.h"

#include <sys/stat.h>

#include <numeric>

#include "daemon/host/cgroups.h"
#include "daemon/kernel/probes/moved_code_guard.h"
#include "daemon/kernel/probes/probed_processes.h"
#include "daemon/kernel/probes/return_probe_safety.h"
#include "daemon/policy/access.h"
#include "daemon/source/wording.h"

namespace tracerd::inline probes {
namespace {

constexpr uint64_t kCheckPeriodNs = 100 * kMillisecond;
constexpr uint64_t kMaxReplantPauseNs = 10 * kSecond;
constexpr uint32_t kDefaultBudgetPercent = 25;
constexpr uint32_t kNoBudget = 100;

// Whoever launches a command under probes has chosen to slow it down.
uint32_t BudgetPercent(const SourceContext& context) {
  const uint32_t asked = context.session.max_overhead_percent();
  if (asked != 0) return asked;
  return context.target.from_exec ? kNoBudget : kDefaultBudgetPercent;
}

bool IsLinked(const UserBinary& file) {
  struct stat about{};
  return fstat(file.fd(), &about) == 0 && about.st_nlink != 0;
}

uint64_t Sum(const std::vector<uint64_t>& values) {
  return std::accumulate(values.begin(), values.end(), uint64_t{0});
}

// Whether one of `ids` was also there at the last check. Records lag behind /proc, so a task that
// has just started or ended can look out of place once.
bool Recurs(const std::vector<pid_t>& ids, std::set<pid_t>& last_ids) {
  const bool recurs = std::ranges::any_of(ids, [&](pid_t id) { return last_ids.contains(id); });
  last_ids = {ids.begin(), ids.end()};
  return recurs;
}

}  // namespace

UserProbes::UserProbes(const SourceContext& context, UprobeLayout layout, TrapCost cost,
                       UprobeSink& sink, bool follows_forks)
    : PerfSink(context.builder),
      context_(context),
      layout_(std::move(layout)),
      cost_(std::move(cost)),
      sink_(sink),
      follows_children_(context.target.kind == Target::kCgroup ||
                        (follows_forks && context.target.follows_children())),
      budget_percent_(BudgetPercent(context)) {
  std::ranges::copy_if(layout_.files, std::back_inserter(linked_files_), IsLinked);
}

StatusOr<std::unique_ptr<UserProbes>> UserProbes::Create(const SourceContext& context,
                                                         UprobeLayout layout, PerfRequest request,
                                                         TrapCost cost, UprobeSink& sink,
                                                         bool follows_forks) {
  if (layout.sites.empty()) return Corrupt("the symbol helper gave no place to probe");
  RETURN_IF_ERROR(CheckReturnProbes(context.target, layout));
  std::unique_ptr<UserProbes> probes(
      new UserProbes(context, std::move(layout), std::move(cost), sink, follows_forks));
  ASSIGN_OR_RETURN(probes->probes_, context.quotas.Acquire(context.caller, Resource::kProbes,
                                                           probes->layout_.sites.size()));
  ASSIGN_OR_RETURN(probes->claim_, ClaimSites(context.target, probes->layout_));
  GuardMovedCode(context, probes->layout_, [self = probes.get()](const std::string& path) {
    self->ReportMissedHits(NowNs(), "code_moved",
                           fmt::format("{} has moved its code to anonymous memory, where there can "
                                       "be no probes, so its calls from then on are missing",
                                       Printable(path)));
  });
  probes->budget_.emplace(probes->layout_, probes->budget_percent_);
  probes->hits_.resize(probes->layout_.sites.size());
  probes->site_ns_.resize(probes->layout_.sites.size());
  request.wants_changes_at_once = context.target.kind == Target::kCgroup ||
                                  (context.target.per_task() && KernelSwapsContexts());
  request.uprobe_sites = probes->layout_.sites.size();
  request.may_filter = std::ranges::none_of(probes->layout_.events, [](const UprobeEvent& event) {
    return event.when == ProbeDefinition::kOnReturn;
  });
  ASSIGN_OR_RETURN(probes->reader_, PerfReader::Open(context, std::move(request)));
  ASSIGN_OR_RETURN(probes->planting_, probes->Define());
  for (size_t event = 0; event < probes->layout_.events.size(); ++event) {
    const std::optional<size_t> index = probes->layout_.events[event].recorded_as;
    if (index) probes->origin_offsets_[*index] = probes->format(event).fields.back().offset;
  }
  return probes;
}

// Null if no probe is left.
StatusOr<std::unique_ptr<Planting>> UserProbes::Define() {
  if (std::ranges::count(budget_->wanted_sites(), true) == 0) return nullptr;
  return Planting::Define(context_, *reader_, layout_, budget_->wanted_sites(), ++plantings_,
                          follows_children_);
}

std::vector<pid_t> UserProbes::ListProcessesToProbe() const {
  if (context_.target.per_task() && follows_children_) return reader_->ListProcesses();
  std::vector<pid_t> processes = ListProbedProcesses(context_.caller, context_.target);
  std::erase_if(processes, [&](pid_t pid) {
    return absl::IsPermissionDenied(MayTrace(context_.caller, pid));
  });
  return processes;
}

Status UserProbes::Attach(Planting& planting, bool at_exec) {
  RETURN_IF_ERROR(planting.Attach([this] { return ListProcessesToProbe(); }, at_exec));
  sink_.OnPlanted(planting.number());
  outsiders_.clear();
  strangers_.clear();
  has_newcomer_ = planting.is_incomplete();
  return OkStatus();
}

StatusOr<std::unique_ptr<Planting>> UserProbes::Plant() {
  ASSIGN_OR_RETURN(std::unique_ptr<Planting> planting, Define());
  if (planting != nullptr) RETURN_IF_ERROR(Attach(*planting, /*at_exec=*/false));
  return planting;
}

// The new planting is in place before the old one goes, so the probes that stay miss nothing.
Status UserProbes::Replant() {
  StatusOr<std::unique_ptr<Planting>> next = Plant();
  if (absl::IsResourceExhausted(next.status())) {
    planting_.reset();
    ReportMissedHits(NowNs(), "probes_moved",
                     "the limit on fds left no room to move the probes without a gap");
    next = Plant();
  }
  ASSIGN_OR_RETURN(planting_, std::move(next));
  return OkStatus();
}

void UserProbes::AddWakeups(std::vector<int>& fds) const {
  reader_->AddWakeups(fds);
  for (const auto& hold : layout_.holds) fds.push_back(hold->wakeup_fd());
}

Status UserProbes::Start() {
  const bool is_first = started_ns_ == 0;
  charged_ns_ = NowNs();
  if (is_first) started_ns_ = charged_ns_;
  // This brings the list of followed processes up to date.
  Read(NowNs());
  RETURN_IF_ERROR(reader_->Start());
  if (planting_ == nullptr) return Replant();
  return Attach(*planting_, is_first && context_.target.from_exec && !context_.session.paused());
}

Status UserProbes::Pause() {
  const Status status = reader_->Pause();
  planting_.reset();
  return status;
}

StatusOr<uint64_t> UserProbes::Drain(uint64_t now_ns) {
  for (const auto& hold : layout_.holds) hold->Serve();
  const uint64_t next_ns = Read(now_ns);
  if (planting_ == nullptr || planting_->attached_ns() == 0) return next_ns;
  bool must_replant = false;
  if (now_ns >= check_ns_) {
    check_ns_ = now_ns + kCheckPeriodNs;
    must_replant = EnforceBudget(now_ns);
    must_replant |= HasOutsiders();
  }
  if (has_newcomer_ && now_ns >= replant_ns_) {
    ReportMissedHits(now_ns, "probes_late",
                     "a process joined the target, and its calls before the probes reached it are "
                     "missing");
    // A target that keeps getting newcomers is not attached to again and again.
    const bool is_frequent = now_ns < replant_ns_ + replant_pause_ns_;
    replant_pause_ns_ =
        is_frequent ? std::min(2 * replant_pause_ns_, kMaxReplantPauseNs) : kCheckPeriodNs;
    replant_ns_ = now_ns + replant_pause_ns_;
    must_replant = true;
  }
  if (must_replant) RETURN_IF_ERROR(Replant());
  return std::min(next_ns, check_ns_);
}

// An inherited event cannot be taken from one process, so one that has left the target keeps its
// breakpoints until the next planting.
bool UserProbes::HasOutsiders() {
  const Target& target = context_.target;
  if (target.kind == Target::kHost) return false;
  const ProcessTree& planted = planting_->processes();
  std::vector<pid_t> outsiders = planting_->ListDetachedProcesses();
  if (target.kind == Target::kCgroup) {
    // Moving a process in or out leaves no record.
    const auto [strangers, leavers] = planted.CompareWith(ListCgroupThreads(target.cgroup.get()));
    has_newcomer_ |= Recurs(strangers, strangers_);
    outsiders.insert(outsiders.end(), leavers.begin(), leavers.end());
  } else {
    std::ranges::copy_if(planted.List(), std::back_inserter(outsiders),
                         [&](pid_t pid) { return reader_->Withholds(pid); });
  }
  return Recurs(outsiders, outsiders_);
}

// Returns the cost since the budget was last charged.
uint64_t UserProbes::CollectCosts() {
  sink_.AddHits(hits_);
  const uint64_t seen = Sum(hits_);
  if (seen == 0) return Sum(site_ns_);
  // Hits whose records were lost were most likely at the same sites as the others.
  const double scale = 1.0 + static_cast<double>(lost_hits_) / static_cast<double>(seen);
  total_hits_ += seen + std::exchange(lost_hits_, 0);
  for (size_t site = 0; site < hits_.size(); ++site) {
    const auto ns = static_cast<uint64_t>(scale * std::exchange(hits_[site], 0) * cost_ns(site));
    site_ns_[site] += ns;
    total_cost_ns_ += ns;
  }
  return Sum(site_ns_);
}

// True if it has detached something.
bool UserProbes::EnforceBudget(uint64_t now_ns) {
  // The target's CPU time takes a system call for each thread, so small costs wait to add up.
  if (CollectCosts() < ProbeBudget::kReserveNs / 4 || budget_percent_ >= kNoBudget) return false;
  const std::vector<size_t> detached = budget_->Charge(
      {now_ns - std::exchange(charged_ns_, now_ns), planting_->TakeCpuNs(), site_ns_});
  std::ranges::fill(site_ns_, 0);
  if (detached.empty()) return false;
  std::vector<std::string> names;
  for (const size_t owner : detached) {
    names.push_back(layout_.owners[owner].name);
    sink_.OnDetached(owner);
  }
  OnNote("probes_detached",
         fmt::format("after {}, the probes cost more than {}% of the target's CPU time, so the "
                     "hottest were detached and their results are partial: {}; --max-overhead "
                     "allows more",
                     FormatDuration(now_ns - started_ns_), budget_percent_,
                     Printable(ListSome(names, ", "))));
  return true;
}

void UserProbes::Stop(v1::Totals& totals, bool always_note_cost) {
  reader_->Stop(*this, totals);
  if (has_newcomer_) sink_.OnHitsMissed(NowNs());
  CollectCosts();
  AddTotal(totals, "probe_hits", total_hits_);
  const bool is_much = total_cost_ns_ > std::max(10 * kMillisecond, (NowNs() - started_ns_) / 100);
  if (total_hits_ == 0 || !(is_much || always_note_cost)) return;
  OnNote(
      "probe_cost",
      fmt::format("the probes were hit {} times, at a cost to the target of about {} each, or {} "
                  "in all",
                  FormatCount(total_hits_), FormatDuration(total_cost_ns_ / total_hits_),
                  FormatDuration(total_cost_ns_)));
}

void UserProbes::ReportMissedHits(uint64_t time_ns, std::string_view code, std::string_view text) {
  sink_.OnHitsMissed(time_ns);
  if (noted_.emplace(code).second) OnNote(code, text);
}

// A process that starts after an upgrade loads the new file, which has no probes.
void UserProbes::CheckForReplacedFiles(uint64_t time_ns) {
  const auto replaced = std::ranges::find_if_not(linked_files_, IsLinked);
  if (replaced == linked_files_.end()) return;
  ReportMissedHits(
      time_ns, "file_replaced",
      fmt::format("{} was replaced or removed during the session; a process that loads "
                  "a new version has no probes until the session is started again",
                  Printable(replaced->path())));
  linked_files_.clear();
}

void UserProbes::OnSample(const PerfSample& sample) {
  const auto offset = origin_offsets_.find(sample.event);
  if (offset == origin_offsets_.end()) return sink_.OnSample(sample);
  if (sample.raw.size() < offset->second + sizeof(uint64_t)) return;
  const auto origin = LoadUnaligned<uint64_t>(sample.raw.data() + offset->second);
  const uint32_t planting = origin >> 32, site = origin & UINT32_MAX;
  // While two plantings overlap, a hit gives a record for each, the newer first. A thread changes
  // over at its first record of the newer one after that is complete.
  if (planting_ != nullptr && planting == planting_->number() && planting > 1 &&
      sample.time_ns < planting_->attached_ns()) {
    return;
  }
  uint32_t& seen = seen_plantings_[sample.tid];
  if (planting < seen || site >= hits_.size()) return;
  seen = planting;
  ++hits_[site];
  // The process's other threads and CPUs trap too, and count against the budget.
  const Target& target = context_.target;
  if (!target.HasCpu(sample.cpu)) return;
  if (target.kind == Target::kThreads && std::ranges::count(target.ids, sample.tid) == 0) return;
  sink_.OnHit(sample, site);
}

void UserProbes::OnChange(const TaskChange& change) {
  if (change.kind == TaskChange::kExit) seen_plantings_.erase(change.tid);
  if (change.kind == TaskChange::kExec) CheckForReplacedFiles(change.time_ns);
  sink_.OnChange(change);
  if (planting_ == nullptr || context_.target.kind == Target::kHost) return;
  if (planting_->OnChange(change)) {
    ReportMissedHits(change.time_ns, "lower_bound",
                     "before Linux 6.12, a new process can lose its probes for a moment if one of "
                     "its threads or relatives exits at once, so some calls may be missing");
  }
  // A cgroup's records come only from its own tasks.
  has_newcomer_ |= context_.target.kind == Target::kCgroup && planting_->attached_ns() != 0 &&
                   change.time_ns > planting_->attached_ns() && change.kind != TaskChange::kExit &&
                   change.kind != TaskChange::kLost && !planting_->processes().Has(change.pid);
}

void UserProbes::OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) {
  lost_hits_ += count.value_or(0);
  sink_.OnLoss(count, time_ns, cpu);
}

}  // namespace tracerd::inline probes
