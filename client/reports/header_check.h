// Lets a report refuse a stream by its header, before a command is let go or a row is read.
// Through Registered<>.
#pragma once

#include <functional>

#include "client/cli/arguments.h"
#include "lib/base/registry.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline reports {

struct HeaderCheck {
  std::function<Status(const Arguments&, const v1::Header&)> check;
};

}  // namespace tracerd::inline reports
