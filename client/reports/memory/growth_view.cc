// --view growth: the totals after each second, written as it ends, and overall.
#include <map>

#include "client/reports/memory/memory_view.h"
#include "lib/analysis/memory/growth_fold.h"

namespace tracerd::inline reports::inline memory {
namespace {

class GrowthView final : public MemoryView {
 public:
  GrowthView(const MemorySettings& settings, Output& out)
      : settings_(settings),
        result_(MakeMemoryResult(
            settings, out,
            {"growth",
             {"seconds", JsonOnly("overall"), "samples", "hot_samples", "hot_sample_ratio",
              "hot_pages", "hot_page_ratio", "hot_page_coverage"}})) {}

  void Begin() override { result_.WriteHeader(); }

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
    run.BeginRow(result_);
    !seconds&& result_.is_csv() ? result_.Put("overall") : result_.Put(seconds);
    result_.Row(!seconds, growth.samples, growth.hot_samples, sample_ratio, growth.hot_pages,
                page_ratio, coverage);
  }

  const MemorySettings& settings_;
  ResultWriter result_;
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
