// --by user, unit, container, pod, process or thread, for any report: each group of tasks gets a
// report of its own. In text each has a heading; a JSON line gets the object "by", and a CSV row a
// column for each key.
//
//   .by = WithTaskKeys({kByHost}),
//   .make = SplitByTask({"call_count"}, MakeReport)
#pragma once

#include <string>
#include <vector>

#include "client/reports/report.h"
#include "lib/formats/result_writer.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline reports {

using MakeReportFunction = decltype(ReportKind::make);

std::vector<std::string> WithTaskKeys(std::vector<std::string> keys);

// `row_types` are the schema types that the report reads. Without a task's key, it is just `make`.
MakeReportFunction SplitByTask(std::vector<std::string> row_types, MakeReportFunction make);

// For a report that keeps groups apart by itself: the same JSON object and CSV columns, and cells.
ResultColumns GroupColumns(const TaskGrouper& grouper);
void PutGroup(const TaskGrouper& grouper, const TaskGroup& group, ResultWriter& result);
// Appends JSON lines, each with that object added.
void AppendWithGroup(const TaskGrouper& grouper, const TaskGroup& group, std::string_view lines,
                     Output& out);

}  // namespace tracerd::inline reports
