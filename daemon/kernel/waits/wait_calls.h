// What each system call waits for, as far as its name tells.
#pragma once

#include <string_view>

#include "bpf/waits.h"

namespace tracerd::inline kernel_waits {

// `name` is that of a native call.
wait_call WaitCallNamed(std::string_view name);

}  // namespace tracerd::inline kernel_waits
