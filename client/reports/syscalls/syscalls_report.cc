// The report on syscalls sources.
#include "client/reports/fanout.h"
#include "client/reports/syscalls/views.h"
#include "client/reports/task_split.h"
#include "lib/stream/syscall_rows.h"

namespace tracerd::inline reports::inline syscall_reports {
namespace {

class BothViews : public Fanout {
 public:
  explicit BothViews(const ReportRequest& request)
      : list_(MakeCallList(request)), summary_(MakeSummary(request, /*adds_listed=*/false)) {
    Add(*list_);
    Add(*summary_);
  }

 private:
  std::unique_ptr<Consumer> list_, summary_;
};

StatusOr<std::unique_ptr<Consumer>> MakeReport(const ReportRequest& request) {
  bool has_list = false, has_summary = false;
  for (const v1::SourceSpec& source : request.spec.sources()) {
    if (source.has_syscalls()) (source.syscalls().summary() ? has_summary : has_list) = true;
  }
  if (request.view == "calls" && !has_list) {
    return Invalid("this session only counted its system calls, and so cannot list them");
  }
  if (request.view == "summary" || !has_list) return MakeSummary(request, !has_summary);
  if (request.view == "calls" || !has_summary) return MakeCallList(request);
  if (request.format != Format::kCsv) return std::make_unique<BothViews>(request);
  return Invalid("a CSV file holds one table; choose --view calls or --view summary");
}

const Registered<ReportKind> kSyscalls(
    {.name = "syscalls",
     .sources = {v1::SourceSpec::kSyscalls},
     .formats = TableFormats(),
     .views = {"calls", "summary"},
     .by = WithTaskKeys({kByHost}),
     .make = SplitByTask({std::string(kSyscallType), std::string(kSyscallCountType)}, MakeReport)});

}  // namespace
}  // namespace tracerd::inline reports::inline syscall_reports
