// Sends and receives messages, each with at most one fd, between the daemon and a symbol helper.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/fd.h"

namespace tracerd::inline stacks {

// The fd number of the socket in the helper process.
inline constexpr int kHelperSocket = 3;
inline constexpr size_t kMaxHelperMessageBytes = size_t{64} << 20;

// Both give DeadlineExceeded at the deadline. `attached` is -1 for no fd.
Status SendHelperMessage(int socket, std::string_view message, int attached, uint64_t deadline_ns);
// With `attached` null, the kernel discards any fd that was sent.
StatusOr<std::string> ReceiveHelperMessage(int socket, Fd* attached, uint64_t deadline_ns);

}  // namespace tracerd::inline stacks
