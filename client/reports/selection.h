// Which reports a spec gets, in one format.
#pragma once

#include "client/reports/report.h"

namespace tracerd::inline reports {

// Refuses a format or view that no report on these sources has.
StatusOr<std::vector<std::unique_ptr<Consumer>>> MakeReports(ReportRequest request);

}  // namespace tracerd::inline reports
