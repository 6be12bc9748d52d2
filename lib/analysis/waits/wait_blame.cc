// The part of WaitFold that follows each wait to its cause, and tells idle waits from the others.
#include <algorithm>
#include <utility>

#include "lib/analysis/waits/wait_fold.h"
#include "lib/base/clock.h"

namespace tracerd::inline analysis {
namespace {

using enum ThreadActivity;

constexpr int kMaxAncestors = 8;
// A thread runs alone if no other has had a sample for this long.
constexpr uint64_t kAloneNs = 20 * kMillisecond;

Step::Need NeedOf(const Step& step, bool serves_requests) {
  using enum WaitReason;
  if (step.lock != KnownLock::kNone) return Step::kHeldUp;
  switch (step.state) {
    case kNetwork:
    case kPipe:
      if (step.reason == kInput || step.reason == kPoll) return Step::kFedByAnother;
      return step.reason == kRequest ? Step::kIdle : Step::kHeldUp;
    case kLock:
      return step.reason == kFutex || step.reason == kSignal ? Step::kIdle : Step::kHeldUp;
    case kSleep:
      if (step.reason == kSignal) return Step::kIdle;
      return step.reason == kTimer && serves_requests ? Step::kHeldUp : Step::kSleeping;
    case kChild:
      return Step::kIdle;
    case kOther:
      return step.reason == kOutput ? Step::kHeldUp : Step::kIdle;
    default:
      return Step::kHeldUp;
  }
}

}  // namespace

void WaitFold::Classify(Wait& wait) {
  Step& step = wait.step;
  if (step.stack) {
    const auto [place, is_new] = places_.try_emplace(*step.stack);
    if (is_new) {
      if (const std::optional<size_t> own = OwnFrameOf(table_, *step.stack)) {
        place->second.function = table_.frame(table_.stack(*step.stack).frames[*own]).function();
      }
      place->second.lock = KnownLockOf(table_, *step.stack);
      place->second.is_join = IsJoin(table_, *step.stack);
    }
    step.function = place->second.function;
    const bool may_be_lock =
        step.state == kLock || step.state == kSleep || step.state == kOther || step.state == kChild;
    if (may_be_lock && step.reason != WaitReason::kTimer) step.lock = place->second.lock;
    if (step.lock != KnownLock::kNone) {
      step.state = kLock;
    } else if (step.reason == WaitReason::kFutex && place->second.is_join) {
      step.state = kChild;
    }
  }
  Thread& thread = threads_[wait.thread];
  thread.serves_requests |= step.reason == WaitReason::kRequest;
  step.need = NeedOf(step, thread.serves_requests);
}

// What the waker was doing. Before the waker was born, its parent answers for it.
void WaitFold::Follow(const Wait& wait, ChainTimes& times) {
  const bool is_sample = wait.weight_ns > wait.end_ns - wait.start_ns;
  uint64_t end_ns = wait.end_ns;
  std::optional<size_t> index = wait.waker;
  for (int i = 0; i < kMaxAncestors && index && index != wait.thread && end_ns > wait.start_ns;
       ++i) {
    const Thread& waker = threads_[*index];
    if (waker.past == nullptr) break;
    const uint64_t start_ns = std::clamp(waker.born_ns, wait.start_ns, end_ns);
    const ChainId running = chains_.Join(chains_.Add(BareStep(*index, kRunning)));
    is_sample ? waker.past->Estimate(start_ns, end_ns, accounts_[wait.thread].tid, running, times)
              : waker.past->Explain(start_ns, end_ns, running, times);
    end_ns = start_ns;
    index = waker.parent;
  }
  if (end_ns > wait.start_ns) times[Chains::kEnd] += static_cast<double>(end_ns - wait.start_ns);
}

void WaitFold::Add(const Wait& wait) {
  const StepId step = chains_.Add(wait.step);
  const std::optional<StackId> woken_from =
      wait.waker ? std::exchange(threads_[wait.thread].woken_from, std::nullopt) : std::nullopt;
  const auto weight_ns = static_cast<double>(wait.weight_ns);
  ChainTimes times;
  if (wait.waker && wait.end_ns > wait.start_ns) {
    ChainTimes meanwhile;
    Follow(wait, meanwhile);
    const double scale = weight_ns / static_cast<double>(wait.end_ns - wait.start_ns);
    for (const auto& [chain, ns] : meanwhile) {
      // A wait for a child only hands the work over, and so is no step.
      const bool hands_over = wait.step.state == kChild && chain != Chains::kEnd;
      times[hands_over ? chain : chains_.Join(step, chain, woken_from)] += ns * scale;
    }
  } else {
    times[chains_.Join(step)] = weight_ns;
  }
  Count(wait, step, times);
}

void WaitFold::Count(const Wait& wait, StepId step, const ChainTimes& times) {
  ThreadAccount& account = accounts_[wait.thread];
  Thread& thread = threads_[wait.thread];
  const bool is_running = wait.step.state == kRunning;
  const bool is_sample = is_running || wait.weight_ns > wait.end_ns - wait.start_ns;
  if (thread.past != nullptr && is_sample) {
    thread.past->AddSample(wait.end_ns, wait.waker ? accounts_[*wait.waker].tid : 0, is_running,
                           times);
  } else if (thread.past != nullptr) {
    thread.past->AddWait(wait.start_ns, wait.end_ns, times);
  }
  account.listed_ns[IndexOf(wait.step.state)] += wait.weight_ns;
  step_times_[step].all_ns += wait.weight_ns;
  if (is_sample) step_times_[step].sampled_ns += wait.weight_ns;
  if (is_running) CountRunning(wait, step);

  double working_ns = 0;
  for (const auto& [chain, ns] : times) {
    if (account.is_command) command_[chain] += ns;
    const Step::Need root_need = chains_.root(chain).need;
    const bool is_fed = root_need == Step::kHeldUp || root_need == Step::kSleeping;
    if (wait.step.need == Step::kHeldUp || (wait.step.need == Step::kFedByAnother && is_fed)) {
      working_[chain] += ns;
      working_ns += ns;
    }
  }
  const bool is_working = 2 * working_ns >= static_cast<double>(wait.weight_ns);
  if (keeps_details_) KeepDetails(wait, step, times, is_working);
  if (is_working) return;
  account.idle_ns += wait.weight_ns;
  if (account.idle_step == step) {
    thread.idle_lead_ns += wait.weight_ns;
  } else if (thread.idle_lead_ns >= wait.weight_ns) {
    thread.idle_lead_ns -= wait.weight_ns;
  } else {
    account.idle_step = step;
    thread.idle_lead_ns = wait.weight_ns - thread.idle_lead_ns;
  }
}

void WaitFold::CountRunning(const Wait& sample, StepId step) {
  auto& [last, before] = streams_[threads_[sample.thread].stream].last_running;
  if (last.first != sample.thread) before = last;
  last = {sample.thread, sample.end_ns};
  const bool is_alone = before.second + kAloneNs < sample.end_ns;
  (is_alone ? step_times_[step].alone_ns : side_by_side_ns_) += sample.weight_ns;
}

// Each is added after the one that holds its mutex.
void WaitFold::AddOpenWaits() {
  if (open_waits_.empty()) return;
  std::vector<Wait> waits = std::exchange(open_waits_, {});
  absl::flat_hash_map<size_t, Wait*> left;
  for (Wait& wait : waits) {
    // A mutex's holder may have had no row before this one.
    const auto& known = streams_[threads_[wait.thread].stream].threads;
    if (const auto holder = known.find(wait.step.by_tid); holder != known.end()) {
      wait.waker = holder->second;
      wait.step.by_comm.clear();
    }
    // The same thread again is from a later snapshot.
    if (Wait* earlier = std::exchange(left[wait.thread], &wait)) Add(*earlier);
  }
  for (const Wait& first : waits) {
    std::vector<Wait*> path;
    for (std::optional<size_t> next = first.thread; next && left.contains(*next);) {
      path.push_back(left.extract(*next).mapped());
      next = path.back()->waker;
    }
    if (path.empty()) continue;
    const auto cycle = std::ranges::find_if(
        path, [&](const Wait* wait) { return wait->thread == path.back()->waker; });
    AddDeadlock({cycle, path.end()});
    path.erase(cycle, path.end());
    for (; !path.empty(); path.pop_back()) Add(*path.back());
  }
}

void WaitFold::AddDeadlock(std::span<Wait* const> cycle) {
  std::vector<StepId> steps;
  for (Wait* wait : cycle) {
    wait->step.is_deadlocked = true;
    // Threads of one name at one place must still be told apart.
    wait->step.detail = std::to_string(wait->step.tid);
    steps.push_back(chains_.Add(wait->step));
  }
  for (size_t first = 0; first < cycle.size(); ++first) {
    ChainId chain = Chains::kEnd;
    for (size_t i = std::min(cycle.size(), Chains::kMaxSteps); i-- > 0;) {
      chain = chains_.Join(steps[(first + i) % steps.size()], chain);
    }
    Count(*cycle[first], steps[first], {{chain, static_cast<double>(cycle[first]->weight_ns)}});
  }
}

}  // namespace tracerd::inline analysis
