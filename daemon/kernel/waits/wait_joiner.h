// Joins each wait to its stack, which is taken before the wait or when its system call returns.
// Each thread's waits are passed on in their order, and never overlap.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bpf/waits.h"

namespace tracerd::inline kernel_waits {

// It points into the record, or into a copy of that.
struct StackView {
  const stack_record* record = nullptr;
  std::string_view bytes;
  // A managed runtime's frames.
  std::span<const uint64_t> capture;
  // Its bytes were cut short to bound memory.
  bool is_shed = false;
};

class WaitJoiner {
 public:
  // `stack` is null if there is none.
  using Joined = std::function<void(const detailed_wait& wait, const StackView* stack, bool open)>;

  // Beyond `capacity_bytes` of held stacks, new ones are cut.
  WaitJoiner(size_t capacity_bytes, Joined joined)
      : capacity_bytes_(capacity_bytes), joined_(std::move(joined)) {}

  void OnStackBefore(const StackView& stack);
  void OnWait(const detailed_wait& wait);
  void OnStackAfter(const StackView& stack);
  // For a wait that has not ended. `read_now` serves if no stack was taken before it.
  void OnOpenWait(const detailed_wait& wait, const StackView* read_now);
  bool HasStackFor(const wait_record& wait) const;

  // These pass on what still lacks a stack.
  void Forget(uint64_t serial);
  void ForgetUnless(const std::function<bool(uint64_t serial)>& is_kept);

 private:
  struct HeldStack {
    stack_record record;
    std::string bytes;
    std::vector<uint64_t> capture;
    bool is_shed = false;

    StackView view() const { return {&record, bytes, capture, is_shed}; }
    size_t size() const { return sizeof(*this) + bytes.size() + 8 * capture.size(); }
  };
  struct Thread {
    std::unique_ptr<HeldStack> before;
    std::vector<detailed_wait> pending;
    uint64_t passed_until_ns = 0;
  };

  void DropHeld(Thread& thread);
  void Release(Thread& thread, const StackView* stack);
  void Pass(Thread& thread, detailed_wait wait, const StackView* stack, bool open);

  const size_t capacity_bytes_;
  const Joined joined_;
  size_t held_bytes_ = 0;
  size_t pending_ = 0;
  absl::flat_hash_map<uint64_t, Thread> threads_;
};

}  // namespace tracerd::inline kernel_waits
