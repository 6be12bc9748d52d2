// What the HTTP listener serves.
#pragma once

#include "daemon/history/histories.h"
#include "daemon/metrics/http_access.h"
#include "daemon/metrics/metrics.h"

namespace tracerd::inline metrics {

StatusOr<HttpResponse> ServeEndpoint(Metrics& metrics, Histories& histories,
                                     const HttpAccess& access, const HttpRequest& request);

}  // namespace tracerd::inline metrics
