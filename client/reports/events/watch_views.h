// The reports on watch sources.
#pragma once

#include "client/reports/report.h"
#include "lib/stream/watch_views.h"

namespace tracerd::inline reports::inline events {

// A line for each event of these views.
std::unique_ptr<Consumer> MakeWatchLines(const ReportRequest& request,
                                         const std::vector<const WatchView*>& views);
std::unique_ptr<Consumer> MakeDiskLatencies(const ReportRequest& request);

}  // namespace tracerd::inline reports::inline events
