// --view growth: the totals after each second, written as it ends, and overall.
#include <map>

#include "client/reports/memory/memory_view.h"
#include "lib/analysis/memory/growth_fold.h"

namespace tracerd::inline reports::inline memory {
namespace {

class GrowthView final : public MemoryView {
 public:
  GrowthView(const MemorySettings& settings, Output& out)
      : settings_(settings), csv_(out), json_(out) {}

  void Begin() override {
    if (settings_.format != Format::kCsv) return;
    BeginHeader(settings_, csv_).Texts({"seconds", "samples", "hot_samples", "hot_sample_ratio"});
    csv_.Texts({"hot_pages", "hot_page_ratio", "hot_page_coverage"}).EndRow();
  }

  void Add(const MemoryRun& run, const Rows& rows) override {
    GrowthFold& fold = FoldOf(run);
    fold.Add(rows);
    for (const auto& [number, total] : fold.TakeSeconds()) Write(run, number, total);
  }

  void Clear(const MemoryRun& run) override { folds_.erase(&run); }

  void End(const MemoryRun& run) override {
    const GrowthFold& fold = FoldOf(run);
    const Growth& total = fold.total();
    if (total.samples != 0) Write(run, fold.second(), total);
    Write(run, std::nullopt, total);
  }

 private:
  GrowthFold& FoldOf(const MemoryRun& run) {
    return folds_.try_emplace(&run, *settings_.range, *settings_.hot, run.page_shift())
        .first->second;
  }

  // No `seconds` is the row for the whole run.
  void Write(const MemoryRun& run, std::optional<uint64_t> seconds, const Growth& growth) {
    const double samples = growth.samples;
    const double sample_ratio = growth.hot_samples / samples;
    const double page_ratio = growth.hot_pages / samples;
    const double coverage =
        static_cast<double>(growth.hot_pages) / settings_.range->Pages(run.page_shift());
    if (settings_.format == Format::kCsv) {
      run.BeginRow(csv_);
      seconds ? csv_.Number(*seconds) : csv_.Text("overall");
      csv_.Number(growth.samples).Number(growth.hot_samples).Real(sample_ratio);
      csv_.Number(growth.hot_pages).Real(page_ratio).Real(coverage).EndRow();
      return;
    }
    run.BeginLine(json_, "growth").Key("seconds");
    seconds ? json_.Number(*seconds) : json_.Null();
    json_.Key("overall").Bool(!seconds).Key("samples").Number(growth.samples);
    json_.Key("hot_samples").Number(growth.hot_samples).Key("hot_sample_ratio").Real(sample_ratio);
    json_.Key("hot_pages").Number(growth.hot_pages).Key("hot_page_ratio").Real(page_ratio);
    json_.Key("hot_page_coverage").Real(coverage).EndLine();
  }

  const MemorySettings& settings_;
  CsvWriter csv_;
  JsonWriter json_;
  std::map<const MemoryRun*, GrowthFold> folds_;
};

}  // namespace

StatusOr<std::unique_ptr<MemoryView>> MakeGrowthView(const MemorySettings& settings, Output& out) {
  if (!settings.range || !settings.hot) {
    return Invalid(
        "--view growth needs --range and --hot, each as START+LENGTH; if the program prints them "
        "only as it runs, record with -o FILE.tracer and give them to `tracerctl report`");
  }
  return std::make_unique<GrowthView>(settings, out);
}

}  // namespace tracerd::inline reports::inline memory
