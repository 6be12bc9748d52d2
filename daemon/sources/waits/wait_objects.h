// Names what a thread was waiting for: a file and its device, a peer, a cgroup and its limit, or
// the holder of a mutex.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "bpf/waits.h"
#include "daemon/policy/caller.h"

namespace tracerd::sources::waits {

struct WaitObject {
  std::string name;
  std::string detail;
};

class WaitObjects {
 public:
  explicit WaitObjects(const Caller& caller) : caller_(caller) {}

  // Empty if nothing is known.
  WaitObject Of(const detailed_wait& wait);
  // For a wait on a pthread mutex that is still going on.
  std::optional<wait_task> HolderOf(const detailed_wait& wait);

 private:
  // Forgets what it has read, once that is old enough to have changed.
  void Age();
  std::string CgroupOf(uint64_t id);
  WaitObject LimitOf(uint64_t cgroup_id, bool of_memory);
  const std::string& DeviceName(uint32_t device);

  const Caller& caller_;
  uint64_t read_ns_ = 0;
  bool has_fresh_cgroups_ = false;
  std::map<uint64_t, std::string> cgroups_;
  absl::flat_hash_map<std::pair<uint64_t, bool>, WaitObject> limits_;
  absl::flat_hash_map<uint32_t, std::string> devices_;
  // For each process, its threads by their ids in its own pid namespace.
  absl::flat_hash_map<uint32_t, absl::flat_hash_map<pid_t, pid_t>> threads_;
};

}  // namespace tracerd::sources::waits
