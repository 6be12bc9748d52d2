#include "lib/analysis/waits/diagnosis.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace tracerd::inline analysis {
namespace {

using enum ThreadActivity;

constexpr size_t kMaxFindings = 5;
// Of all the time, and for a service also of the window: less is no finding.
constexpr double kLeastShare = 0.02;
// From this share on, a function is a finding of its own.
constexpr double kHotShare = 0.1;
// A cause is shown with those that wait for it, if they make up this much of its time.
constexpr double kWaitersShare = 0.25;
// Of one thread's time.
constexpr double kBusyShare = 0.1;

uint64_t WholeNs(double ns) { return ns > 0 ? static_cast<uint64_t>(std::min(ns, 1e18)) : 0; }

// Chains with one root cause, in the order of their ids, so that a replay gives the same result.
struct Cause {
  void Add(ChainId chain, double chain_ns) {
    chains[chain] += chain_ns;
    ns += chain_ns;
  }

  std::map<ChainId, double> chains;
  double ns = 0;
};

using CauseKey =
    std::tuple<std::string, std::string, ThreadActivity, KnownLock, bool, int64_t, std::string>;

// The rest of the chain from its first wait for a runtime's own lock, or else all of it.
ChainId FromRuntimeLock(const Chains& chains, ChainId chain) {
  for (ChainId at = chain; at != Chains::kEnd; at = chains.link(at).next) {
    if (chains.first(at).lock > KnownLock::kOther) return at;
  }
  return chain;
}

CauseKey KeyOf(const Chains& chains, ChainId chain) {
  const Step& root = chains.root(chain);
  if (root.is_deadlocked) return {root.host, "", kLock, KnownLock::kNone, true, -1, ""};
  // Whatever its holder does, the cure for a runtime's lock is the same.
  const KnownLock lock = chains.first(chain).lock;
  if (lock > KnownLock::kOther) return {root.host, "", kLock, lock, false, -1, ""};
  const bool is_shared =
      root.state == kRunqueue || root.state == kThrottled || root.state == kMemory;
  const bool has_place = !is_shared && root.state != kRunning && root.function;
  return {root.host,
          is_shared ? "" : root.comm,
          root.state,
          KnownLock::kNone,
          false,
          has_place ? int64_t{*root.function} : -1,
          root.reason == WaitReason::kReply ? root.object : ""};
}

// The chain that shows the cause best.
ChainId ChooseChain(const Chains& chains, const Cause& cause) {
  double waiters_ns = 0;
  std::map<std::string_view, double> ns_by_rival;
  // One function's waits can have many stacks, since the kernel stops it in many places.
  std::map<FunctionId, double> ns_by_function;
  for (const auto& [chain, ns] : cause.chains) {
    const Step& root = chains.root(chain);
    const bool is_queue = root.state == kRunqueue && chains.first(chain).lock <= KnownLock::kOther;
    if (is_queue && !root.by_comm.empty()) ns_by_rival[root.by_comm] += ns;
    if (chains.link(chain).steps > 1) waiters_ns += ns;
    if (root.function) ns_by_function[*root.function] += ns;
  }
  const bool wants_waiter = waiters_ns >= kWaitersShare * cause.ns;
  const auto merit = [&](const auto& entry) {
    const auto& [chain, ns] = entry;
    const Step& root = chains.root(chain);
    const bool says_more = root.stack || !root.by_comm.empty() || !root.object.empty();
    const bool is_notable = ns >= kLeastShare * cause.ns;
    const auto rival = ns_by_rival.find(root.by_comm);
    const bool has_rival = rival != ns_by_rival.end() && rival->second >= kLeastShare * cause.ns;
    return std::tuple(has_rival ? rival->second : 0, (chains.link(chain).steps > 1) == wants_waiter,
                      says_more && is_notable, root.function ? ns_by_function[*root.function] : ns,
                      ns);
  };
  return std::ranges::max_element(cause.chains, {}, merit)->first;
}

Finding FindingOf(const WaitFold& fold, const Cause& cause) {
  const Chains& chains = fold.chains();
  Finding finding{.chain = ChooseChain(chains, cause), .ns = WholeNs(cause.ns)};
  finding.is_estimated = fold.IsEstimated(finding.chain);
  std::map<StepId, double> parts;
  for (const auto& [chain, ns] : cause.chains) parts[chains.link(chain).root] += ns;
  for (const auto& [step, ns] : parts) finding.parts.push_back({step, WholeNs(ns)});
  std::ranges::stable_sort(finding.parts, std::greater(), &Finding::Part::ns);
  finding.ran_alone = fold.ShareAlone(chains.link(finding.chain).root) > 1 - kWaitersShare;
  return finding;
}

// The running time is exact, and samples share it out among functions.
void AddRunning(const WaitFold& fold, const Cause& all, double total_ns,
                std::vector<Finding>& findings) {
  const Chains& chains = fold.chains();
  double sampled_ns = 0;
  for (const auto& [chain, ns] : all.chains) {
    if (chains.root(chain).stack) sampled_ns += ns;
  }
  if (sampled_ns <= 0) return findings.push_back(FindingOf(fold, all));
  std::map<StepId, Cause> functions;
  for (const auto& [chain, ns] : all.chains) {
    if (!chains.root(chain).stack) continue;
    functions[chains.link(chain).root].Add(chain, ns * all.ns / sampled_ns);
  }
  Cause rest;
  for (const auto& [step, function] : functions) {
    if (function.ns >= kHotShare * total_ns || functions.size() == 1) {
      findings.push_back(FindingOf(fold, function));
      continue;
    }
    for (const auto& [chain, ns] : function.chains) rest.Add(chain, ns);
  }
  if (rest.chains.empty()) return;
  findings.push_back(FindingOf(fold, rest));
  findings.back().is_spread = findings.back().parts.size() > 1;
  findings.back().ran_alone &= !findings.back().is_spread || rest.ns >= kHotShare * total_ns;
}

std::vector<IdleGroup> IdleGroups(const WaitFold& fold, const Diagnosis& diagnosis) {
  const Chains& chains = fold.chains();
  std::set<std::pair<std::string_view, int64_t>> named;
  const auto place_of = [](const Step& step) {
    return std::pair<std::string_view, int64_t>(step.comm, step.function.value_or(-1));
  };
  for (const Finding& finding : diagnosis.findings) {
    for (ChainId at = finding.chain; at != Chains::kEnd; at = chains.link(at).next) {
      if (chains.first(at).state != kRunning) named.insert(place_of(chains.first(at)));
    }
  }
  std::map<std::pair<std::string_view, int64_t>, IdleGroup> groups;
  for (const ThreadAccount& thread : fold.threads()) {
    if (diagnosis.group && thread.group != diagnosis.group) continue;
    // The kernel's account begins a little before the window, to which waits are cut.
    const auto seen_ns = static_cast<double>(std::min(thread.total_ns(), diagnosis.elapsed_ns));
    const double busy_ns = seen_ns - static_cast<double>(thread.idle_ns);
    if (!thread.idle_step || busy_ns > kBusyShare * seen_ns) continue;
    const Step& step = chains.step(*thread.idle_step);
    if (named.contains(place_of(step)) || (step.state == kChild && diagnosis.is_critical_path))
      continue;
    IdleGroup& group =
        groups.try_emplace(place_of(step), IdleGroup{*thread.idle_step}).first->second;
    ++group.threads;
    group.ns += thread.idle_ns;
  }
  std::vector<IdleGroup> sorted;
  for (const auto& [place, group] : groups) sorted.push_back(group);
  std::ranges::stable_sort(sorted, std::greater(), &IdleGroup::ns);
  return sorted;
}

// Completes a diagnosis that says which threads it is of.
Diagnosis Explain(const WaitFold& fold, const ChainTimes& times, Diagnosis diagnosis) {
  const Chains& chains = fold.chains();
  diagnosis.elapsed_ns = fold.elapsed_ns();
  std::map<CauseKey, Cause> causes;
  std::array<double, kActivityNames.size()> split{};
  for (const auto& [chain, ns] : std::map<ChainId, double>(times.begin(), times.end())) {
    const ChainId shown = FromRuntimeLock(chains, chain);
    causes[KeyOf(chains, shown)].Add(shown, ns);
    split[IndexOf(chains.first(chain).state)] += ns;
  }
  for (size_t state = 0; state < split.size(); ++state) {
    diagnosis.total_ns += diagnosis.split[state] = WholeNs(split[state]);
  }
  const auto total_ns = static_cast<double>(diagnosis.total_ns);
  const auto window_ns = diagnosis.is_critical_path ? 0 : static_cast<double>(diagnosis.elapsed_ns);
  diagnosis.is_mostly_idle = total_ns < kBusyShare * window_ns;

  std::vector<Finding>& findings = diagnosis.findings;
  for (const auto& [key, cause] : causes) {
    std::get<ThreadActivity>(key) == kRunning ? AddRunning(fold, cause, total_ns, findings)
                                              : findings.push_back(FindingOf(fold, cause));
  }
  std::erase_if(findings, [&](const Finding& finding) {
    const bool is_small =
        static_cast<double>(finding.ns) <= kLeastShare * std::max(total_ns, window_ns);
    return is_small && !chains.root(finding.chain).is_deadlocked;
  });
  // A deadlock never ends, however short the window.
  std::ranges::stable_sort(findings, std::greater(), [&](const Finding& finding) {
    return std::pair(chains.root(finding.chain).is_deadlocked, finding.ns);
  });
  findings.resize(std::min(findings.size(), kMaxFindings));
  for (Finding& finding : findings) {
    finding.share = std::min(1.0, static_cast<double>(finding.ns) / std::max(total_ns, 1.0));
    diagnosis.is_mostly_idle &= !chains.root(finding.chain).is_deadlocked;
  }
  diagnosis.idle = IdleGroups(fold, diagnosis);
  return diagnosis;
}

}  // namespace

Diagnosis Diagnose(const WaitFold& fold) {
  const ChainTimes* path = fold.critical_path();
  return Explain(fold, path != nullptr ? *path : fold.working(),
                 {.threads = fold.threads().size(), .is_critical_path = path != nullptr});
}

std::vector<Diagnosis> DiagnoseEachGroup(const WaitFold& fold) {
  std::map<GroupId, std::pair<size_t, ChainTimes>> groups;
  for (const ThreadAccount& thread : fold.threads()) ++groups[thread.group].first;
  for (const auto& [chain, ns] : fold.working()) {
    groups[fold.chains().first(chain).group].second[chain] = ns;
  }
  std::vector<Diagnosis> diagnoses;
  for (const auto& [group, own] : groups) {
    // Its threads may all have moved on to other groups.
    const size_t threads = std::max<size_t>(own.first, 1);
    diagnoses.push_back(Explain(fold, own.second, {.group = group, .threads = threads}));
  }
  std::ranges::stable_sort(diagnoses, std::greater(), &Diagnosis::total_ns);
  return diagnoses;
}

}  // namespace tracerd::inline analysis
