#include "daemon/labels/label_book.h"

#include <sys/stat.h>

#include <algorithm>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "daemon/labels/names.h"
#include "daemon/policy/permissions.h"
#include "daemon/tasks/target_processes.h"
#include "lib/base/clock.h"

namespace tracerd::inline labels {
namespace {

// No tracepoint tells of setuid(), so a process that has rows is looked at this often.
constexpr uint64_t kLookPeriodNs = 100 * kMillisecond;
// Totals are labelled at the end of their interval, which may be long after an exit.
constexpr size_t kMaxExited = 8192;
constexpr size_t kMaxPeriods = 32;
constexpr size_t kMaxAncestors = 32;
// Of one process's periods together, since users choose the names of their own cgroups.
constexpr size_t kMaxPathBytes = 4096;
constexpr size_t kMaxNamed = 8192;
// A name may come late, and seldom changes.
constexpr uint64_t kKeepNumbersNs = 2 * kSecond;
constexpr uint64_t kKeepNamesNs = kMinute;

// Unlike the files in it, a process's folder belongs to its user even if it is not dumpable.
std::optional<uid_t> EffectiveUid(pid_t pid) {
  struct stat info{};
  if (stat(fmt::format("/proc/{}", pid).c_str(), &info) != 0) return std::nullopt;
  return info.st_uid;
}

std::vector<pid_t> ProcessesOf(const Caller& caller, const Target& target) {
  std::vector<pid_t> pids = ListTargetMembers(caller, target);
  if (target.kind == Target::kThreads) {
    for (pid_t& id : pids) id = ReadTaskStatus(id).value_or(TaskStatus{.pid = id}).pid;
  }
  return pids;
}

}  // namespace

Status LabelBook::StartJournal(Quotas& quotas) {
  const std::lock_guard lock(mutex_);
  auto journal = TaskJournal::Open(caller_, quotas, target_, NeedsNames(), origins_.has_value(),
                                   [this](TaskJournal::Entry entry) { Take(std::move(entry)); });
  const Status opened = journal.status();
  if (opened.ok()) {
    journal_ = *std::move(journal);
    fd_ = journal_->fd();
  }
  // An entry says how a process is after a change, so how it was before must be read now.
  for (const pid_t pid : ProcessesOf(caller_, target_)) {
    if (journal_ && target_.per_task()) journal_->Follow(pid);
    History& history = processes_[pid];
    LookAtProc(pid, history);
    if (target_.kind != Target::kHost && !like_target_ && !history.periods.empty())
      like_target_ = history.periods.back().facts;
  }
  if (like_target_) like_target_->owner.reset();
  return opened;
}

void LabelBook::StopJournal() {
  const std::lock_guard lock(mutex_);
  journal_.reset();
}

void LabelBook::CatchUp() {
  const std::lock_guard lock(mutex_);
  ReadJournal();
}

void LabelBook::ReadJournal() {
  caught_up_ns_ = NowNs();
  if (journal_) {
    journal_->Read();
    has_missed_changes_ = journal_->has_lost_entries();
  }
  Forget();
}

void LabelBook::Add(History& history, uint64_t since_ns, ProcessFacts facts) {
  std::vector<Period>& periods = history.periods;
  if (!periods.empty() && periods.back().facts == facts) return;
  size_t path_bytes = facts.cgroup.size();
  for (const Period& period : periods) path_bytes += period.facts.cgroup.size();
  const size_t count_before = periods.size();
  while (periods.size() == kMaxPeriods || (path_bytes > kMaxPathBytes && !periods.empty())) {
    path_bytes -= periods.front().facts.cgroup.size();
    periods.erase(periods.begin());
  }
  if (periods.size() < count_before) {
    // The first period now stands for the forgotten ones too, which may have been another user's.
    if (periods.empty() && facts.owner) periods.push_back({0, facts});
    if (!periods.empty()) periods.front().facts.owner.reset();
  }
  periods.push_back(
      {periods.empty() ? 0 : std::max(since_ns, periods.back().since_ns), std::move(facts)});
}

// The process and its ancestors, as they were when each started.
std::vector<pid_t> LabelBook::LineFrom(pid_t pid) const {
  std::vector<pid_t> line;
  while (pid > 0 && line.size() < kMaxAncestors) {
    line.push_back(pid);
    const auto known = processes_.find(pid);
    if (known != processes_.end() && !known->second.periods.empty()) {
      const std::vector<pid_t>& above = known->second.periods.back().facts.ancestors;
      line.insert(line.end(), above.begin(), above.end());
      break;
    }
    pid = ReadTaskStatus(pid).value_or(TaskStatus()).parent;
  }
  line.resize(std::min(line.size(), kMaxAncestors));
  return line;
}

void LabelBook::AddOrigin(const History& history, TaskJournal::Entry& entry) const {
  const bool is_known =
      entry.kind != TaskJournal::Entry::kStart && !history.periods.empty() && history.exit_ns == 0;
  const ProcessFacts before = is_known ? history.periods.back().facts : ProcessFacts();
  entry.facts.ancestors = is_known ? before.ancestors : LineFrom(entry.parent);
  // The rule cannot be applied to a process that has given up its memory.
  if (entry.kind == TaskJournal::Entry::kExit) {
    entry.facts.owner = before.uid == entry.facts.uid ? before.owner : std::nullopt;
  }
}

void LabelBook::LookAtOrigin(pid_t pid, History& history, ProcessFacts& facts) const {
  if (history.periods.empty()) {
    facts.ancestors = LineFrom(ReadTaskStatus(pid).value_or(TaskStatus()).parent);
    facts.owner = history.owner_watch.Look(pid, std::nullopt);
    return;
  }
  const ProcessFacts& before = history.periods.back().facts;
  facts.ancestors = before.ancestors;
  facts.owner = history.owner_watch.Look(pid, before.owner);
}

void LabelBook::Take(TaskJournal::Entry entry) {
  History& history = processes_[entry.pid];
  if (!NeedsNames()) entry.facts.name.clear();
  if (origins_) AddOrigin(history, entry);
  history.owner_watch = {};
  const bool is_exit = entry.kind == TaskJournal::Entry::kExit;
  // What has changed by an exit did so earlier, most likely as the process set itself up.
  Add(history, is_exit ? history.confirmed_ns : entry.time_ns, std::move(entry.facts));
  history.confirmed_ns = entry.time_ns;
  history.exit_ns = history.looked_ns = 0;
  if (is_exit) MarkExited(entry.pid, history, entry.time_ns);
}

void LabelBook::MarkExited(pid_t pid, History& history, uint64_t time_ns) {
  history.exit_ns = time_ns;
  exited_.emplace_back(time_ns, pid);
}

// From the time at which its facts were last seen to hold.
void LabelBook::Disown(History& history) {
  ProcessFacts unowned = history.periods.back().facts;
  unowned.owner.reset();
  Add(history, history.confirmed_ns, std::move(unowned));
}

void LabelBook::LookAtProc(pid_t pid, History& history) {
  const uint64_t now_ns = NowNs();
  // The journal gives no path for a cgroup that lies very deep.
  const bool knows_the_rest = journal_ && !has_missed_changes_ && !history.periods.empty() &&
                              !history.periods.back().facts.cgroup.empty();
  ProcessFacts facts = knows_the_rest ? history.periods.back().facts : ProcessFacts();
  if (!knows_the_rest) {
    facts.cgroup = ReadCgroup(pid);
    if (NeedsNames()) facts.name = ReadComm(pid).value_or("");
  }
  if (const std::optional<uid_t> uid = EffectiveUid(pid)) {
    facts.uid = *uid;
    if (origins_) LookAtOrigin(pid, history, facts);
    // /proc shows root as the owner of a process that is being reaped.
    const bool has_changed = history.periods.empty() || history.periods.back().facts != facts;
    // When it changed is not known, so a new owner gets only what follows.
    const uint64_t since_ns = facts.owner ? now_ns : history.confirmed_ns;
    if (has_changed && TaskExists(pid)) {
      if (facts.owner && !history.periods.empty() &&
          history.periods.back().facts.owner != facts.owner) {
        Disown(history);
      }
      Add(history, since_ns, std::move(facts));
    }
    history.exit_ns = 0;
  } else if (history.exit_ns == 0) {
    // Its id may have gone to another user's process unseen.
    if (!history.periods.empty() && (!journal_ || has_missed_changes_)) Disown(history);
    MarkExited(pid, history, now_ns);
  }
  history.confirmed_ns = history.looked_ns = now_ns;
}

void LabelBook::Forget() {
  if (processes_.size() >= sweep_at_ + exited_.size()) {
    for (auto& [pid, history] : processes_) {
      if (history.exit_ns == 0 && !TaskExists(pid)) MarkExited(pid, history, caught_up_ns_);
    }
    sweep_at_ =
        std::max(sweep_at_, 2 * (processes_.size() - std::min(processes_.size(), exited_.size())));
  }
  for (; exited_.size() > kMaxExited; exited_.pop_front()) {
    const auto [exit_ns, pid] = exited_.front();
    const auto process = processes_.find(pid);
    if (process == processes_.end()) continue;
    if (process->second.exit_ns == exit_ns) {
      processes_.erase(process);
    } else {
      ForgetUntil(process->second, exit_ns);
    }
  }
}

// An id that keeps being used again is never erased, and would gather the periods of all its users.
void LabelBook::ForgetUntil(History& history, uint64_t time_ns) {
  std::vector<Period>& periods = history.periods;
  const auto later = std::ranges::upper_bound(periods, time_ns, {}, &Period::since_ns);
  // The period of that time may still hold. The one before it stays, to stand for the forgotten.
  if (later - periods.begin() <= 2) return;
  periods.erase(periods.begin(), later - 2);
  periods.front().facts.owner.reset();
  periods.shrink_to_fit();
}

const LabelBook::Named& LabelBook::NamesOf(const ProcessFacts& facts) {
  if (named_.size() >= kMaxNamed) named_.clear();
  // Such a caller has rows only of their own processes, whatever those have become since.
  const uid_t uid = PermissionsOf(caller_).see_other_tasks ? facts.uid : caller_.uid;
  Named& named = named_[{uid, facts.cgroup}];
  if (named.labels && caught_up_ns_ < named.expiry_ns) return named;
  const Placement placement = PlacementOf(facts.cgroup);
  v1::TaskLabels labels = NamePlacement(caller_, placement);
  labels.set_user(NameUser(uid));
  named.place_is_selected = selector_ && selector_->MatchesPlace(placement, labels);
  const bool lacks_name =
      labels.user() == std::to_string(uid) ||
      (!placement.container_id.empty() && placement.container_id.starts_with(labels.container()));
  named.labels = std::make_shared<const v1::TaskLabels>(std::move(labels));
  named.expiry_ns = NowNs() + (lacks_name ? kKeepNumbersNs : kKeepNamesNs);
  return named;
}

LabelSpan LabelBook::Find(pid_t pid, uint64_t time_ns) {
  LabelSpan span{.until_ns = kNever, .is_selected = selector_ == nullptr};
  if (pid <= 0) return span;
  const std::lock_guard lock(mutex_);
  if (time_ns >= caught_up_ns_ || NowNs() > caught_up_ns_ + kLookPeriodNs) ReadJournal();
  History& history = processes_[pid];
  const bool is_over = history.exit_ns != 0 && journal_ && !has_missed_changes_;
  if (!is_over && history.looked_ns + kLookPeriodNs < caught_up_ns_) LookAtProc(pid, history);

  span.until_ns = std::max(caught_up_ns_, time_ns + 1);
  const ProcessFacts* facts = like_target_ ? &*like_target_ : nullptr;
  for (const Period& period : history.periods) {
    if (period.since_ns > time_ns && &period != history.periods.data()) {
      span.until_ns = period.since_ns;
      break;
    }
    span.since_ns = &period == history.periods.data() ? 0 : period.since_ns;
    facts = &period.facts;
  }
  if (facts == nullptr) return span;
  const Named& named = NamesOf(*facts);
  span.labels = origins_ ? origins_->Add(named.labels, *facts) : named.labels;
  if (selector_ == nullptr) return span;
  span.is_selected =
      selector_->is_by_name() ? selector_->MatchesName(facts->name) : named.place_is_selected;
  if (span.is_selected) has_selected_any_ = true;
  return span;
}

}  // namespace tracerd::inline labels
