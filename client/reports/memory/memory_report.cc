// The reports on memory samples: keeps the runs apart, picks the view, and says what it shows.
#include <map>

#include "client/cli/terminal.h"
#include "client/reports/header_check.h"
#include "client/reports/memory/memory_view.h"
#include "client/reports/task_split.h"

namespace tracerd::inline reports::inline memory {
namespace {

class MemoryReport final : public Consumer {
 public:
  MemoryReport(MemorySettings settings, Output& out) : settings_(std::move(settings)), out_(out) {}

  Status ChooseView(std::string_view name) {
    if (settings_.format == Format::kText && (name == "samples" || name == "growth")) {
      settings_.format = Format::kCsv;
    }
    if (settings_.format == Format::kHtml) {
      view_ = MakeHeatMapView(settings_, out_);
    } else if (name == "samples") {
      ASSIGN_OR_RETURN(view_, MakeMemorySamplesView(settings_, out_));
    } else if (name == "growth") {
      ASSIGN_OR_RETURN(view_, MakeGrowthView(settings_, out_));
    } else {
      view_ = name == "pages" ? MakePagesView(settings_, out_) : MakeRegionsView(settings_, out_);
    }
    if (!settings_.fields.empty() && name != "samples") {
      return Invalid("--fields picks the columns of --view samples");
    }
    return OkStatus();
  }

  bool wants_order() const override { return true; }

  void OnHeader(const StreamInfo& stream) override {
    if (runs_.empty()) view_->Begin();
    const auto& sources = stream.header.spec().sources();
    for (uint32_t source = 0; std::cmp_less(source, sources.size()); ++source) {
      if (!sources[static_cast<int>(source)].has_memory()) continue;
      runs_.try_emplace({stream.index, source}, MemoryRun{settings_, stream, source});
    }
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kMemorySampleType) return;
    const auto run = runs_.find({rows.segment.stream().index, rows.segment.source()});
    if (run == runs_.end()) return;
    run->second.Count(rows);
    view_->Add(run->second, rows);
  }

  void OnCleared(const StreamInfo& stream) override {
    for (auto& [key, run] : runs_) {
      if (key.first != stream.index) continue;
      run.samples = run.with_address = run.in_range = run.with_physical_address = 0;
      view_->Clear(run);
    }
  }

  Status Finish() override {
    for (const auto& [key, run] : runs_) {
      if (settings_.format == Format::kText && key != runs_.begin()->first) out_.Append('\n');
      Introduce(run);
      view_->End(run);
    }
    view_->Finish();
    return OkStatus();
  }

 private:
  void Introduce(const MemoryRun& run) {
    if (settings_.format == Format::kText) {
      for (const std::string& line : run.Describe()) out_.Print("# {}\n", line);
    } else if (settings_.format == Format::kCsv) {
      PrintNote(fmt::format("{}", fmt::join(run.Describe(), " ")));
    } else if (settings_.format == Format::kJson) {
      ResultWriter result =
          MakeMemoryResult(settings_, out_,
                           {"memory",
                            {"method", "event", "meaning", "samples", "with_address",
                             "address_share", "in_range", "page_size"}});
      run.BeginRow(result).Row(run.Granted("method"), run.Granted("event"), run.Granted("meaning"),
                               run.samples, run.with_address,
                               static_cast<double>(run.with_address) / run.samples, run.in_range,
                               uint64_t{1} << run.page_shift());
    }
  }

  MemorySettings settings_;
  Output& out_;
  // By stream and source.
  std::map<std::pair<size_t, uint32_t>, MemoryRun> runs_;
  std::unique_ptr<MemoryView> view_;
};

StatusOr<std::unique_ptr<Consumer>> MakeMemoryReport(const ReportRequest& request) {
  ASSIGN_OR_RETURN(MemorySettings settings, MemorySettings::Parse(request));
  auto report = std::make_unique<MemoryReport>(std::move(settings), request.out);
  RETURN_IF_ERROR(report->ChooseView(request.view));
  return report;
}

Status CheckScope(const Arguments& arguments, const v1::Header& header) {
  if (!arguments.Has("physical") || header.scope() == "host") return OkStatus();
  return Denied("--physical needs scope host, which root and the group tracer have");
}

const Registered<HeaderCheck> kScopeCheck({.check = CheckScope});
const Registered<ReportKind> kMemoryReport({.name = "memory",
                                            .sources = {v1::SourceSpec::kMemory},
                                            .formats = TableFormats({Format::kHtml}),
                                            .views = {"regions", "pages", "samples", "growth"},
                                            .by = WithTaskKeys({}),
                                            .options = MemorySettings::Options(),
                                            .make = SplitByTask({std::string(kMemorySampleType)},
                                                                MakeMemoryReport)});

}  // namespace
}  // namespace tracerd::inline reports::inline memory
