// The HTML report: a heat map for each run, all on one page.
#include <map>

#include "client/reports/memory/memory_view.h"
#include "lib/formats/heat_map.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline reports::inline memory {
namespace {

class HeatMapView final : public MemoryView {
 public:
  HeatMapView(const MemorySettings& settings, Output& out)
      : settings_(settings), out_(out), title_(settings.title) {}

  void Add(const MemoryRun& run, const Rows& rows) override { FoldOf(run).Add(rows); }
  void Clear(const MemoryRun& run) override { folds_.erase(&run); }

  void End(const MemoryRun& run) override {
    if (title_.empty()) title_ = "Memory of " + DescribeTarget(run.stream.header.spec().target());
    const std::optional<std::string> doubt = run.WhyInconclusive(FoldOf(run));
    maps_.push_back({FoldOf(run), run.Describe(), settings_.hot, /*seeks_hot_set=*/!doubt});
    if (doubt) maps_.back().description.push_back(*doubt);
  }

  void Finish() override { WriteHeatMaps(title_, maps_, out_); }

 private:
  PageFold& FoldOf(const MemoryRun& run) {
    const auto found = folds_.find(&run);
    if (found != folds_.end()) return found->second;
    PageFoldOptions options = run.FoldOptions();
    options.keeps_heat = true;
    return folds_.try_emplace(&run, options).first->second;
  }

  const MemorySettings& settings_;
  Output& out_;
  std::string title_;
  std::map<const MemoryRun*, PageFold> folds_;
  std::vector<HeatMap> maps_;
};

}  // namespace

std::unique_ptr<MemoryView> MakeHeatMapView(const MemorySettings& settings, Output& out) {
  return std::make_unique<HeatMapView>(settings, out);
}

}  // namespace tracerd::inline reports::inline memory
