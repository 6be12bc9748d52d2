// Turns the kernel's running totals of each thread into the time spent since the last reading.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>

#include "bpf/waits.h"

namespace tracerd::sources::waits {

using StateTimes = std::array<uint64_t, WAIT_STATES>;

class ThreadAccounts {
 public:
  // It includes the present state's time so far. But only its end tells what a poll or a futex was
  // waiting for, so such a wait is left for later until it has lasted `patience_ns`.
  StateTimes Update(const thread_record& record, uint64_t patience_ns);
  // Forgets the threads that have had no update since the call before last.
  void ForgetOld();
  void Clear() { accounts_.clear(); }

 private:
  struct Account {
    StateTimes seen{};
    uint64_t time_ns = 0;
    // What has been given out for the state that began at `since_ns`, ahead of the kernel.
    uint64_t since_ns = 0;
    uint64_t advance_ns = 0;
    size_t advance_state = 0;
    uint64_t round = 0;
  };

  absl::flat_hash_map<uint64_t, Account> accounts_;
  uint64_t round_ = 0;
};

}  // namespace tracerd::sources::waits
