#include "daemon/stacks/runtimes/runtime.h"

namespace tracerd::inline stacks {

void ProcessRuntime::StartCapture(RuntimeCapture& capture, pid_t pid) {
  if (capture_is_settled_) return;
  const std::optional<CaptureRequest> request = WantedCapture();
  if (!request) return;
  const Status status = capture.Add(pid, *request);
  capture_is_settled_ = !absl::IsNotFound(status);
}

}  // namespace tracerd::inline stacks
