// Tells bpf/runtime_capture.bpf.c in which processes to capture a runtime's frames. The programs
// are loaded for the first such process, so a session of native code never pays for them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "bpf/runtime_capture.h"
#include "lib/base/status.h"

struct runtime_capture_bpf;

namespace tracerd::inline perf {
class SampleHook;
}

namespace tracerd::inline stacks {

struct CaptureRequest {
  capture_runtime runtime;
  std::vector<uint64_t> settings;
};

class RuntimeCapture {
 public:
  RuntimeCapture() = default;
  RuntimeCapture(const RuntimeCapture&) = delete;
  RuntimeCapture& operator=(const RuntimeCapture&) = delete;
  ~RuntimeCapture();

  void set_hook(std::shared_ptr<SampleHook> hook) { hook_ = std::move(hook); }
  // Call it before the programs are loaded.
  void KeepToUser(uint32_t uid) { only_uid_ = uid; }
  // Loads the programs, unless that has been tried. Add does this too.
  const Status& Prepare();
  // Holds for the process and the children that it forks, until each one's next exec. NotFound
  // means that the process has gone, or is in the middle of an exec.
  Status Add(pid_t pid, const CaptureRequest& request);

 private:
  Status Load();

  std::shared_ptr<SampleHook> hook_;
  std::optional<uint32_t> only_uid_;
  runtime_capture_bpf* object_ = nullptr;
  std::optional<Status> loaded_;
};

}  // namespace tracerd::inline stacks
