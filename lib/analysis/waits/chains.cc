#include "lib/analysis/waits/chains.h"

namespace tracerd::inline analysis {

StepId Chains::Add(Step step) {
  const auto key = [&] {
    // Samples of one function are one step, while each stack of a wait is a step of its own.
    const std::optional<uint32_t> place =
        step.state == ThreadActivity::kRunning ? step.function : step.stack;
    return StepKey(step.host, step.comm, step.state, step.reason, step.lock, step.need,
                   step.is_deadlocked, place ? int64_t{*place} : -1, step.object, step.detail,
                   step.by_comm, step.group);
  };
  if (const auto known = step_ids_.find(key()); known != step_ids_.end()) return known->second;
  if (!step.object.empty() && !object_room_.Take()) {
    step.object.clear();
    return Add(std::move(step));
  }
  if (!step_room_.Take()) {
    step = {.host = step.host,
            .group = step.group,
            .comm = kOtherName,
            .state = step.state,
            .reason = step.reason,
            .lock = step.lock,
            .need = step.need,
            .is_deadlocked = step.is_deadlocked};
  }
  const auto [entry, is_new] = step_ids_.try_emplace(key(), steps_.size());
  if (is_new) steps_.push_back(std::move(step));
  return entry->second;
}

ChainId Chains::Join(StepId step, ChainId next, std::optional<StackId> woken_from) {
  if (next != kEnd && links_[next].step == step && !steps_[step].is_deadlocked) return next;
  if (next != kEnd && links_[next].steps >= kMaxSteps) {
    next = links_[next].next;
    woken_from.reset();
  }
  const auto [entry, is_new] = chain_ids_.try_emplace({step, next}, links_.size());
  if (is_new && next != kEnd && !chain_room_.Take()) {
    chain_ids_.erase(entry);
    return next;
  }
  if (is_new) {
    links_.push_back(next == kEnd ? Link{step, next, step}
                                  : Link{step, next, links_[next].root, links_[next].steps + 1});
  }
  if (!links_[entry->second].woken_from) links_[entry->second].woken_from = woken_from;
  return entry->second;
}

}  // namespace tracerd::inline analysis
