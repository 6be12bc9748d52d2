// What wraps each of the helper's replies: a status code, and then a body or a message.
#pragma once

#include <string>

#include "daemon/stacks/wire.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {

// Returns the reply's body, or the helper's error. The result is valid only if in.Finish()
// succeeds.
inline StatusOr<std::string> ReadReply(WireReader& in) {
  constexpr size_t kMaxErrorBytes = 4096;
  const auto code =
      static_cast<absl::StatusCode>(in.Number(static_cast<uint64_t>(absl::StatusCode::kDataLoss)));
  const std::string_view content = in.Text();
  if (code == absl::StatusCode::kOk) return std::string(content);
  return Status(code, Printable(content.substr(0, kMaxErrorBytes)));
}

}  // namespace tracerd::inline stacks
