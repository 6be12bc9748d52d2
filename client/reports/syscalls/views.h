// The views of a syscalls source.
#pragma once

#include "client/reports/report.h"

namespace tracerd::inline reports::inline syscall_reports {

// A line for each call.
std::unique_ptr<Consumer> MakeCallList(const ReportRequest& request);
// Counts, errors and time for each name: the kernel's totals, and with `adds_listed` the sums of
// listed calls.
std::unique_ptr<Consumer> MakeSummary(const ReportRequest& request, bool adds_listed);

}  // namespace tracerd::inline reports::inline syscall_reports
