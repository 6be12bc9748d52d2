// What a daemon has in the kernel, read from outside it.
#pragma once

#include <map>
#include <set>

#include "tests/support/sessions.h"

namespace tracerd::rig {

// Truncating one of tracefs's files would remove what others have put in it.
void Append(const std::string& path, std::string_view text);

// The instances and probes that carry the daemon's pid. It may be dead.
Args TracefsObjectsOf(pid_t daemon);
// Those, and its helpers, and its fds of perf events, BPF objects and trace buffers.
Args HeldBy(pid_t daemon);

// Such as {"link_id", 7}.
using BpfObjects = std::set<std::pair<std::string, uint32_t>>;
// The programs, maps and links that the process has fds of.
BpfObjects BpfObjectsOf(pid_t pid);
BpfObjects AllBpfObjects();

// By file: tracefs's top level, what is attached to kernel functions, and the sysctls of tracing.
// Only in a guest do they keep still.
std::map<std::string, std::string> GlobalSettings();

// A uprobe, enabled in an instance, as an administrator would make them with `echo` and `mkdir`.
class HandMadeProbe {
 public:
  explicit HandMadeProbe(const TempDir& folder);
  HandMadeProbe(const HandMadeProbe&) = delete;
  HandMadeProbe& operator=(const HandMadeProbe&) = delete;
  ~HandMadeProbe();

  // Runs the probed program once more, and tells whether the instance holds every run so far.
  bool StillRecords();

 private:
  std::string InInstance(std::string_view file) const;

  const std::string name_;
  const std::string program_;
  size_t runs_ = 0;
};

}  // namespace tracerd::rig
