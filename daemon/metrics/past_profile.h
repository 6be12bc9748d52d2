// A window of a history on disk as pprof, for /debug/pprof/profile.
#pragma once

#include <functional>
#include <string>

#include "daemon/history/histories.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline metrics {

// Without a session's name, one that publishes its profile will do if it is the only one.
StatusOr<std::string> PastPprof(Histories& histories, v1::HistoryWindow window,
                                const std::function<bool()>& is_cancelled);

}  // namespace tracerd::inline metrics
