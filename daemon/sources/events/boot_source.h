// What the kernel command line captured. Only the text of `trace` can be read without consuming
// it, so each row has one field, `text`, in place of the event's own.
#pragma once

#include <memory>

#include "daemon/source/source.h"

namespace tracerd::sources::events {

StatusOr<std::unique_ptr<Source>> CreateBootSource(const SourceContext& context);

}  // namespace tracerd::sources::events
