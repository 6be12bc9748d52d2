// What to tell the user when BPF programs do not load.
#pragma once

#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline bpf {

// `error` is from the load of `programs`, which work from the release `since` of Linux. They are
// tried on older ones too, since distributions bring features back to those.
Status RefusalOf(std::string_view programs, int error, const char* since);

}  // namespace tracerd::inline bpf
