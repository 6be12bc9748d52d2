// Pairs the entries and exits of calls by where they are on the stack, so that a call that never
// returns spoils no other. bpf/calls/pairing.h does the same in the kernel.
//
// Calls that end at probed instructions are kept apart by their exact position in the process, and
// have no order among them. So a thread may switch between stacks, as with fibers and coroutines.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <vector>

namespace tracerd::inline probes {

// Whose calls nest: a thread, a CPU's idle task, or a goroutine.
struct CallStackId {
  uint32_t pid = 0;
  // 0 for a goroutine, which moves among threads, and for an idle task.
  uint32_t tid = 0;
  // The goroutine's address, or the idle task's CPU.
  uint64_t other = 0;
  // Only CallPairing sets this.
  int64_t position = 0;

  bool operator==(const CallStackId&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CallStackId& id) {
    return Hash::combine(std::move(hash), uint64_t{id.pid} << 32 | id.tid, id.other, id.position);
  }
};

// What keeps totals apart: a comm, a pid, or a caller's file and offset.
using CallGroup = std::array<uint64_t, 2>;

struct OpenCall {
  uint32_t function = 0;
  // The stack pointer at its entry. Deeper calls have lower ones.
  int64_t position = 0;
  uint64_t start_ns = 0;
  uint64_t return_address = 0;
  CallGroup group{};
  // It may tail-call another function, whose return is then its own.
  bool hands_over = false;
  // False if the filter turned it down. It is paired all the same, so that its exit is no orphan.
  bool wanted = true;
  // The thread that entered it, and what the probes had cost that thread by then.
  uint32_t tid = 0;
  uint64_t probe_cost_ns = 0;
};

class CallPairing {
 public:
  static constexpr size_t kMaxDepth = 256;
  static constexpr size_t kMaxOpenCalls = 1 << 18;

  enum Exits {
    // Probes on return instructions: one ends every call of a chain of tail calls.
    kInstructions,
    // A return probe fires once for each call.
    kUserReturnProbes,
    // The same, but interrupts have stacks of their own, so positions have no order.
    kKernelReturnProbes,
  };

  class Sink {
   public:
    virtual ~Sink() = default;
    virtual void OnReturned(const OpenCall& call) = 0;
    virtual void OnUnfinished(const OpenCall& call) = 0;
  };

  CallPairing(Exits exits, Sink& sink) : exits_(exits), sink_(sink) {}

  // False if there is no room for it.
  bool Enter(const CallStackId& id, const OpenCall& call);
  // False if it ended no call. `is_sure`: it is known to be an exit of the last function that was
  // entered at that position, and not of one that has since been thrown out of.
  bool Exit(const CallStackId& id, int64_t position, uint64_t return_address, bool is_sure = true);

  // The function jumped back to its entry, so the next entry there is no call.
  void Restart(const CallStackId& id, int64_t position);
  bool TakeRestart(const CallStackId& id, int64_t position);

  // A forked child returns from the calls that its parent's thread was in. Only for kInstructions.
  void CopyToChild(uint32_t parent_tid, uint32_t child_pid);

  // Their open calls are unfinished.
  void EndThread(uint32_t pid, uint32_t tid);
  void EndProcess(uint32_t pid);
  void EndAll();
  // After a gap in the records, when any open call may have returned unseen.
  void Forget();

 private:
  struct Frame {
    OpenCall call;
    // The function that began this chain of tail calls.
    uint32_t first_function;
    // Whose exit makes it unfinished; 0 for a goroutine's call.
    uint32_t owner_tid;
  };
  using Stack = std::vector<Frame>;

  CallStackId KeyOf(const CallStackId& id, int64_t position) const;
  template <typename Predicate>
  void AbandonIf(Predicate predicate);
  bool Continues(const Frame& top, const OpenCall& call) const;
  void Pop(Stack& stack, bool returned);
  void Abandon(Stack& stack);

  const Exits exits_;
  Sink& sink_;
  // Only stacks with open calls. The storage of the last one to empty is kept for the next.
  absl::flat_hash_map<CallStackId, Stack> stacks_;
  Stack spare_;
  absl::flat_hash_map<CallStackId, int64_t> restarts_;
  size_t open_calls_ = 0;
  // By thread, so that the exit of one with no open calls needs no search.
  absl::flat_hash_map<uint32_t, size_t> open_calls_of_;
};

}  // namespace tracerd::inline probes
