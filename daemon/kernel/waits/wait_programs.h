// Loads and attaches the programs of bpf/waits.bpf.c.
#pragma once

#include <memory>
#include <string>

#include "bpf/waits.h"
#include "daemon/kernel/bpf/links.h"
#include "daemon/kernel/bpf/target_filter.h"

struct waits_bpf;

namespace tracerd::inline kernel_waits {

class WaitPrograms {
 public:
  // Takes its quota, and fills in the settings that depend on the ring and the target.
  static StatusOr<std::unique_ptr<WaitPrograms>> Load(const SourceContext& context,
                                                      wait_settings settings);
  ~WaitPrograms();

  // Every account starts from nothing, at the next ListThreads.
  Status Attach();
  // This takes effect at once, while detaching may wait for other sessions.
  void StopRecording();
  void Detach() { links_.Clear(); }
  bool is_recording() const;

  // A thread_record for each thread. With `open_waits`, that of a thread that is not running is
  // followed by a detailed_wait.
  StatusOr<std::string> ListThreads(bool open_waits) const;

  int ring_fd() const;
  uint64_t ring_bytes() const { return ring_bytes_; }
  int next_program_fd() const;
  // Records for which the ring had no room.
  uint64_t lost() const;
  // It rises whenever a thread or a process is left out for lack of room.
  uint64_t untracked() const;

 private:
  WaitPrograms() = default;
  Status SizeMaps(const SourceContext& context, const wait_settings& settings);

  std::unique_ptr<TargetFilter> filter_;
  Allowance fds_, memory_, sample_rate_;
  waits_bpf* object_ = nullptr;
  uint64_t ring_bytes_ = 0;
  Fd iterator_;
  Links links_;
};

}  // namespace tracerd::inline kernel_waits
