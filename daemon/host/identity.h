// What a stream's header says about the host.
#pragma once

#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline host {

v1::Host DescribeHost();

// `release` is like "5.17".
bool KernelIsBefore(const char* release);

}  // namespace tracerd::inline host
