#include "client/reports/why/writers.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline why {

void WriteThreadTimes(const WaitFold& fold, Format format, Output& out,
                      std::optional<GroupId> group) {
  ResultWriter result(out, format,
                      {.type = "time",
                       .columns = {"host", "pid", "tid", "comm", "state", "ns", "share"},
                       .table = {Optional("host", "HOST"),
                                 {"pid", "PID", Style::kRight},
                                 {"tid", "TID", Style::kRight},
                                 {"comm", "THREAD"},
                                 {"state", "STATE"},
                                 {"ns", "TIME", Style::kDuration},
                                 {"share", "SHARE", Style::kPercent}}});
  result.WriteHeader();
  for (const ThreadAccount& thread : fold.threads()) {
    if (group && thread.group != group) continue;
    for (size_t state = 0; state < thread.ns.size(); ++state) {
      const uint64_t ns = thread.ns[state];
      if (ns == 0) continue;
      result.Row(NonEmpty(thread.host), thread.pid, thread.tid, thread.comm, kActivityNames[state],
                 ns, static_cast<double>(ns) / static_cast<double>(thread.total_ns()));
    }
  }
  result.EndTable();
}

}  // namespace tracerd::inline reports::inline why
