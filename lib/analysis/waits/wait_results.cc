// The part of WaitFold that keeps the details for a page, and gives the results.
#include <algorithm>
#include <numeric>
#include <utility>

#include "lib/analysis/waits/wait_fold.h"

namespace tracerd::inline analysis {
namespace {

using enum ThreadActivity;

constexpr size_t kMaxSpans = 20'000;

}  // namespace

uint64_t ThreadAccount::total_ns() const {
  return std::accumulate(ns.begin(), ns.end(), uint64_t{0});
}

void WaitFold::KeepDetails(const Wait& wait, StepId step, const ChainTimes& times,
                           bool is_working) {
  const auto key = [&](StackId stack) {
    return std::tuple(chains_.step(step).comm, wait.step.state, stack, step, is_working);
  };
  StackId stack = wait.step.stack.value_or(no_stack_);
  if (!costs_.contains(key(stack)) && !cost_room_.Take()) stack = no_stack_;
  costs_[key(stack)] += {.samples = 1, .weight = wait.weight_ns};
  if (wait.end_ns - wait.start_ns <= shortest_span_ns_ || times.empty()) return;
  const uint64_t zero_ns = streams_[threads_[wait.thread].stream].start_ns;
  const auto most = std::ranges::max_element(times, {}, &ChainTimes::value_type::second);
  spans_.push_back({wait.thread, wait.waker, wait.start_ns - zero_ns, wait.end_ns - zero_ns, step,
                    most->first, is_working});
  if (spans_.size() < kMaxSpans) return;
  FoldLedger::Note("there were too many waits, so the timeline has only the longest");
  const auto length = [](const WaitSpan& span) { return span.end_ns - span.start_ns; };
  std::ranges::nth_element(spans_, spans_.begin() + kMaxSpans / 2, std::greater(), length);
  shortest_span_ns_ = length(spans_[kMaxSpans / 2]);
  spans_.resize(kMaxSpans / 2);
}

// The kernel's totals are exact, so what the samples lack or overstate is made good.
Status WaitFold::Finish() {
  for (size_t thread = 0; thread < threads_.size(); ++thread) AddTimedOut(thread);
  AddOpenWaits();
  for (size_t thread = 0; thread < accounts_.size(); ++thread) {
    ThreadAccount& account = accounts_[thread];
    for (const ThreadActivity state : {kRunning, kRunqueue, kThrottled}) {
      const uint64_t exact_ns = account.ns[IndexOf(state)];
      const double missing_ns =
          static_cast<double>(exact_ns) -
          static_cast<double>(std::exchange(account.listed_ns[IndexOf(state)], exact_ns));
      if (missing_ns == 0) continue;
      const ChainId chain = chains_.Join(chains_.Add(BareStep(thread, state)));
      working_[chain] += missing_ns;
      if (account.is_command) command_[chain] += missing_ns;
    }
  }
  about_.duration_ns = elapsed_ns();
  return status_;
}

const ChainTimes* WaitFold::critical_path() const {
  const bool has_ended = std::ranges::any_of(accounts_, [](const ThreadAccount& account) {
    return account.is_command && account.has_exited;
  });
  return has_ended ? &command_ : nullptr;
}

bool WaitFold::IsEstimated(ChainId chain) const {
  constexpr uint64_t kLittle = 20;
  for (; chain != Chains::kEnd; chain = chains_.link(chain).next) {
    const auto times = step_times_.find(chains_.link(chain).step);
    if (times != step_times_.end() && times->second.sampled_ns > times->second.all_ns / kLittle) {
      return true;
    }
  }
  return false;
}

double WaitFold::ShareAlone(StepId step) const {
  const auto times = step_times_.find(step);
  if (times == step_times_.end() || side_by_side_ns_ <= times->second.all_ns / 10) return 0;
  return static_cast<double>(times->second.alone_ns) /
         static_cast<double>(std::max<uint64_t>(times->second.all_ns, 1));
}

std::vector<Profile> WaitFold::Profiles(const std::set<StepId>& blamed) const {
  std::vector<Profile> profiles;
  for (const bool with_idle : {false, true}) {
    Profile& profile = profiles.emplace_back(about_);
    profile.table = &table_;
    profile.event =
        fmt::format("{} time, {} idle waits", kWallEvent, with_idle ? "with" : "without");
    profile.weight_is_ns = profile.off_cpu = true;
    for (const auto& [key, cost] : costs_) {
      const auto& [comm, state, stack, step, is_working] = key;
      if (!is_working && !with_idle && !blamed.contains(step)) continue;
      const std::string task = fmt::format("{}: {}", comm, ActivityName(state));
      if (profile.tasks.empty() || profile.tasks.back().comm != task) {
        profile.tasks.push_back({.comm = task});
      }
      profile.entries.push_back({stack, static_cast<uint32_t>(profile.tasks.size() - 1), cost});
      profile.total += cost;
    }
  }
  return profiles;
}

uint64_t WaitFold::elapsed_ns() const {
  uint64_t longest_ns = 0;
  for (const auto& [index, stream] : streams_) {
    longest_ns = std::max(longest_ns, stream.end_ns - stream.start_ns);
  }
  return longest_ns;
}

}  // namespace tracerd::inline analysis
