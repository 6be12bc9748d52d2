// The views that answer a question about events, where the others print each one.
#pragma once

#include "client/reports/report.h"

namespace tracerd::inline reports::inline events {

// --limit and --sum.
std::vector<Option> CountOptions();
// It counts the rows of that type.
StatusOr<std::unique_ptr<Consumer>> MakeCountView(const ReportRequest& request,
                                                  std::string_view row_type);
StatusOr<std::unique_ptr<Consumer>> MakeSchedView(const ReportRequest& request);

}  // namespace tracerd::inline reports::inline events
