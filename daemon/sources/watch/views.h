// A source for each view. The spec has been checked.
#pragma once

#include "daemon/source/source.h"
#include "lib/stream/watch_views.h"

namespace tracerd::sources::watch {

// For exec, tcp and signal.
StatusOr<std::unique_ptr<Source>> MakeEventSource(const SourceContext& context,
                                                  const WatchView& view);
StatusOr<std::unique_ptr<Source>> MakeOpenSource(const SourceContext& context);
StatusOr<std::unique_ptr<Source>> MakeDiskSource(const SourceContext& context);

}  // namespace tracerd::sources::watch
