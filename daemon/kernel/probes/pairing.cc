#include "daemon/kernel/probes/pairing.h"

#include <algorithm>

namespace tracerd::inline probes {

CallStackId CallPairing::KeyOf(const CallStackId& id, int64_t position) const {
  return exits_ == kInstructions ? CallStackId{id.pid, 0, id.other, position} : id;
}

bool CallPairing::Continues(const Frame& top, const OpenCall& call) const {
  if (top.call.function == call.function || top.first_function == call.function) return false;
  if (exits_ == kKernelReturnProbes) return true;
  // A return probe has replaced the return address by the time of the tail call.
  return top.call.hands_over &&
         (exits_ == kUserReturnProbes || top.call.return_address == call.return_address);
}

void CallPairing::Pop(Stack& stack, bool returned) {
  const OpenCall& call = stack.back().call;
  if (call.wanted) returned ? sink_.OnReturned(call) : sink_.OnUnfinished(call);
  const auto count = open_calls_of_.find(stack.back().owner_tid);
  if (--count->second == 0) open_calls_of_.erase(count);
  stack.pop_back();
  --open_calls_;
}

void CallPairing::Abandon(Stack& stack) {
  while (!stack.empty()) Pop(stack, false);
}

bool CallPairing::Enter(const CallStackId& id, const OpenCall& call) {
  const CallStackId key = KeyOf(id, call.position);
  if (open_calls_ == kMaxOpenCalls && !stacks_.contains(key)) return false;
  const auto [entry, is_new] = stacks_.try_emplace(key);
  Stack& stack = entry->second;
  if (is_new) stack.swap(spare_);

  uint32_t first_function = call.function;
  bool replaces = false;
  while (!stack.empty()) {
    const Frame& top = stack.back();
    if (top.call.position == call.position) {
      replaces = replaces || !Continues(top, call);
      if (!replaces) {
        first_function = top.first_function;
        break;
      }
    } else if (top.call.position > call.position || exits_ == kKernelReturnProbes) {
      break;
    }
    Pop(stack, false);
  }
  if (stack.size() == kMaxDepth || open_calls_ == kMaxOpenCalls) return false;
  stack.push_back({call, first_function, id.tid});
  ++open_calls_;
  ++open_calls_of_[id.tid];
  return true;
}

bool CallPairing::Exit(const CallStackId& id, int64_t position, uint64_t return_address,
                       bool is_sure) {
  const auto entry = stacks_.find(KeyOf(id, position));
  if (entry == stacks_.end()) return false;
  Stack& stack = entry->second;

  if (exits_ != kKernelReturnProbes) {
    while (!stack.empty() && stack.back().call.position < position) Pop(stack, false);
  } else if (std::ranges::any_of(stack,
                                 [&](const Frame& f) { return f.call.position == position; })) {
    while (stack.back().call.position != position) Pop(stack, false);
  }

  bool ended = false;
  while (!stack.empty() && stack.back().call.position == position) {
    // A function that this one can tail-call may also be called, later, from the same frame.
    const OpenCall& call = stack.back().call;
    const bool returned = exits_ != kInstructions || (is_sure && !call.hands_over) ||
                          call.return_address == return_address;
    Pop(stack, returned);
    ended |= returned;
    if (exits_ != kInstructions) break;
  }
  if (stack.empty()) {
    spare_.swap(stack);
    stacks_.erase(entry);
  }
  return ended;
}

void CallPairing::Restart(const CallStackId& id, int64_t position) {
  if (restarts_.size() < kMaxOpenCalls) restarts_[id] = position;
}

bool CallPairing::TakeRestart(const CallStackId& id, int64_t position) {
  if (restarts_.empty()) return false;
  const auto entry = restarts_.find(id);
  if (entry == restarts_.end() || entry->second != position) return false;
  restarts_.erase(entry);
  return true;
}

void CallPairing::CopyToChild(uint32_t parent_tid, uint32_t child_pid) {
  if (!open_calls_of_.contains(parent_tid)) return;
  std::vector<OpenCall> calls;
  for (const auto& [id, stack] : stacks_) {
    for (const Frame& frame : stack) {
      if (frame.owner_tid == parent_tid) calls.push_back(frame.call);
    }
  }
  for (const OpenCall& call : calls) Enter({child_pid, child_pid}, call);
}

template <typename Predicate>
void CallPairing::AbandonIf(Predicate predicate) {
  for (auto entry = stacks_.begin(); entry != stacks_.end();) {
    const auto current = entry++;
    if (current->second.empty() || !predicate(current->first, current->second.back())) continue;
    Abandon(current->second);
    stacks_.erase(current);
  }
}

void CallPairing::EndThread(uint32_t pid, uint32_t tid) {
  restarts_.erase({pid, tid});
  if (!open_calls_of_.contains(tid)) return;
  AbandonIf([&](const CallStackId& /*id*/, const Frame& top) { return top.owner_tid == tid; });
}

void CallPairing::EndProcess(uint32_t pid) {
  absl::erase_if(restarts_, [&](const auto& entry) { return entry.first.pid == pid; });
  AbandonIf([&](const CallStackId& id, const Frame& /*top*/) { return id.pid == pid; });
}

void CallPairing::EndAll() {
  for (auto& [id, stack] : stacks_) Abandon(stack);
  Forget();
}

void CallPairing::Forget() {
  stacks_.clear();
  restarts_.clear();
  open_calls_ = 0;
  open_calls_of_.clear();
}

}  // namespace tracerd::inline probes
