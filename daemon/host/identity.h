// What a stream's header says about the host.
#pragma once

#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline host {

v1::Host DescribeHost();

}  // namespace tracerd::inline host
