// The report on a waits source: picks the view and the format, and writes when the streams end.
#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "client/reports/report.h"
#include "client/reports/task_split.h"
#include "client/reports/why/writers.h"
#include "lib/base/text.h"
#include "lib/formats/why_page.h"

namespace tracerd::inline reports::inline why {
namespace {

class WhyReport final : public Consumer {
 public:
  WhyReport(const ReportRequest& request, bool only_times)
      : format_(request.format),
        only_times_(only_times),
        by_host_(request.by.by_host() && !only_times && format_ != Format::kHtml),
        grouper_(only_times ? TaskGrouper() : TaskGrouper(request.by.keys)),
        out_(request.out) {}

  bool wants_order() const override { return true; }
  void OnHeader(const StreamInfo& stream) override { FoldOf(stream.host).OnHeader(stream); }
  void OnRows(const Rows& rows) override { FoldOf(rows.segment.stream().host).OnRows(rows); }
  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override {
    FoldOf(stream.host).OnLoss(stream, loss);
  }
  void OnCleared(const StreamInfo& stream) override { FoldOf(stream.host).OnCleared(stream); }

  Status Finish() override {
    if (folds_.empty()) FoldOf("");
    for (auto& [host, fold] : folds_) {
      RETURN_IF_ERROR(fold.Finish());
      if (format_ == Format::kText && !host.empty()) {
        out_.Print("{}== {}\n", host == folds_.begin()->first ? "" : "\n", Printable(host));
      }
      Write(fold, host);
    }
    return OkStatus();
  }

 private:
  WaitFold& FoldOf(const std::string& host) {
    return folds_.try_emplace(by_host_ ? host : "", format_ == Format::kHtml, grouper_)
        .first->second;
  }

  void Write(const WaitFold& fold, std::string_view host) {
    if (format_ == Format::kHtml) return WriteWhyPage(fold, Diagnose(fold), out_);
    if (!fold.groups().empty() && !fold.threads().empty()) return WriteGroups(fold, host);
    if (only_times_ || format_ == Format::kJson) WriteThreadTimes(fold, format_, out_);
    if (only_times_) return;
    format_ == Format::kJson ? WriteDiagnosisJson(fold, Diagnose(fold), host, out_)
                             : WriteDiagnosisText(fold, Diagnose(fold), out_);
  }

  void WriteGroups(const WaitFold& fold, std::string_view host) {
    for (bool is_first = true; const Diagnosis& diagnosis : DiagnoseEachGroup(fold)) {
      const TaskGroup& group = fold.groups()[*diagnosis.group];
      if (format_ == Format::kJson) {
        Output lines;
        WriteThreadTimes(fold, format_, lines, diagnosis.group);
        WriteDiagnosisJson(fold, diagnosis, host, lines);
        AppendWithGroup(grouper_, group, lines.contents(), out_);
        continue;
      }
      out_.Print("{}== {}: {}\n", std::exchange(is_first, false) ? "" : "\n",
                 fmt::join(grouper_.keys(), ", "), Printable(TaskGrouper::Text(group)));
      WriteDiagnosisText(fold, diagnosis, out_);
    }
  }

  const Format format_;
  const bool only_times_;
  const bool by_host_;
  const TaskGrouper grouper_;
  Output& out_;
  std::map<std::string, WaitFold> folds_;
};

StatusOr<std::unique_ptr<Consumer>> MakeWhyReport(const ReportRequest& request) {
  const bool has_waits = std::ranges::any_of(request.spec.sources(), [](const auto& source) {
    return source.has_waits() && !source.waits().summary();
  });
  if (!has_waits && (request.view == "findings" || request.format == Format::kHtml)) {
    return Invalid("a summary of waits has only the view `threads`, as text, JSON or CSV");
  }
  const bool only_times = request.view == "threads" || request.format == Format::kCsv || !has_waits;
  const auto make = [only_times](const ReportRequest& part) -> StatusOr<std::unique_ptr<Consumer>> {
    return std::make_unique<WhyReport>(part, only_times);
  };
  // Findings need one fold for all groups, since a wait in one may have its cause in another.
  const bool has_findings = !only_times && request.format != Format::kHtml;
  return has_findings ? make(request) : SplitByTask({std::string(kThreadTimeType)}, make)(request);
}

const Registered<ReportKind> kWhy({.name = "why",
                                   .sources = {v1::SourceSpec::kWaits},
                                   .formats = TableFormats({Format::kHtml}),
                                   .views = {"findings", "threads"},
                                   .by = WithTaskKeys({kByHost}),
                                   .make = MakeWhyReport});

}  // namespace
}  // namespace tracerd::inline reports::inline why
