#include "daemon/stacks/runtimes/runtime.h"

namespace tracerd::inline stacks {

void ProcessRuntime::StartCapture(RuntimeCapture& capture) {
  if (capture_is_settled_ || !decoder_->failure().ok()) return;
  const std::optional<CaptureRequest> request = WantedCapture();
  if (!request) return;
  const Status status = capture.Add(decoder_->pid(), *request);
  capture_is_settled_ = !absl::IsNotFound(status);
  if (capture_is_settled_ && !status.ok()) decoder_->NoteMissingNames(status);
}

bool RuntimeKind::MayBeIn(std::string_view path) const {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(file_prefixes,
                             [file](std::string_view start) { return file.starts_with(start); });
}

}  // namespace tracerd::inline stacks
