// --view regions and --view pages, which differ in little but how they cut memory up.
#include <map>

#include "client/reports/memory/memory_view.h"
#include "lib/analysis/memory/regions.h"
#include "lib/base/units.h"

namespace tracerd::inline reports::inline memory {
namespace {

constexpr size_t kMaxFunctions = 10;
constexpr size_t kMaxFunctionsInText = 3;

struct Line {
  const Region& region;
  RegionDetail detail;
  uint64_t start;
  uint64_t length;
  double share;
};

// Such as "update 97%, fill 3%".
std::string FunctionsText(const Line& line, size_t most) {
  const auto& functions = line.detail.functions;
  if (functions.size() == 1) return std::string(functions.front().first);
  std::vector<std::string> parts;
  for (const auto& [name, samples] : functions) {
    if (parts.size() == most) break;
    parts.push_back(fmt::format("{} {:.0f}%", name, 100.0 * samples / line.region.samples));
  }
  if (functions.size() > most) parts.push_back(fmt::format("{} more", functions.size() - most));
  return fmt::format("{}", fmt::join(parts, ", "));
}

class RankingView final : public MemoryView {
 public:
  RankingView(const MemorySettings& settings, bool of_pages, Output& out)
      : settings_(settings),
        of_pages_(of_pages),
        out_(out),
        result_(MakeMemoryResult(settings, out, Shape())) {}

  void Begin() override { result_.WriteHeader(); }

  void Add(const MemoryRun& run, const Rows& rows) override { FoldOf(run).Add(rows); }
  void Clear(const MemoryRun& run) override { folds_.erase(&run); }

  void End(const MemoryRun& run) override {
    const PageFold& fold = FoldOf(run);
    const std::vector<MemoryArea> areas = fold.Areas();
    const std::optional<std::string> doubt = of_pages_ ? std::nullopt : run.WhyInconclusive(fold);
    const std::vector<Region> regions =
        of_pages_ ? RankPages(areas) : FindRegions(areas, /*seeks_hot_set=*/!doubt);
    if (regions.empty()) return;
    const int shift = run.page_shift();
    for (const Region& region :
         std::span(regions).first(std::min(regions.size(), settings_.limit))) {
      const Line line{region, DetailOf(region, fold), region.first_page << shift,
                      region.pages() << shift,
                      static_cast<double>(region.samples) / fold.samples()};
      AddRow(run, line);
    }
    if (!result_.is_text()) return;
    out_.Print("# {}\n\n", doubt ? *doubt : Verdict(regions, fold));
    result_.EndTable();
    if (regions.size() > settings_.limit) {
      out_.Print("# and {} more; --limit 0 shows all\n",
                 FormatCount(regions.size() - settings_.limit));
    }
  }

 private:
  PageFold& FoldOf(const MemoryRun& run) {
    const auto found = folds_.find(&run);
    if (found != folds_.end()) return found->second;
    return folds_.try_emplace(&run, run.FoldOptions()).first->second;
  }

  std::string Verdict(std::span<const Region> regions, const PageFold& fold) const {
    const int shift = fold.options().page_shift;
    if (of_pages_) {
      return fmt::format("{} distinct {} pages of {}.", FormatCount(regions.size()),
                         settings_.physical ? "physical" : "virtual",
                         FormatSize(uint64_t{1} << shift));
    }
    uint64_t pages = 0;
    uint64_t hot_pages = 0;
    uint64_t hot_samples = 0;
    for (const Region& region : regions) {
      pages += region.pages();
      hot_pages += region.hot ? region.pages() : 0;
      hot_samples += region.hot ? region.samples : 0;
    }
    if (hot_pages == 0) {
      return fmt::format("No hot set: no part of the {} that was sampled stands out.",
                         FormatSize(pages << shift));
    }
    return fmt::format("Hot set: {} of the {} that was sampled, with {:.1f}% of the addresses.",
                       FormatSize(hot_pages << shift), FormatSize(pages << shift),
                       100.0 * hot_samples / fold.samples());
  }

  ResultShape Shape() const {
    using enum Style;
    return {.type = of_pages_ ? "page" : "region",
            .columns = {"pid", "start", "length", "samples", "share", InCsvIf(!of_pages_, "hot"),
                        InCsvIf(!of_pages_, "sampled_pages"), "weight", "comm", "mapping",
                        "functions", TextOnly("per_mib"), TextOnly("process")},
            .table = {{"hot"},
                      {"share", "SHARE", kPercent},
                      {"samples", "SAMPLES", kCount},
                      {"start", of_pages_ ? "PAGE" : "START"},
                      {"length", of_pages_ ? "" : "LENGTH", kRight},
                      Optional("per_mib", "PER MiB", kRight),
                      Optional("process", "PROCESS"),
                      {"mapping", settings_.physical ? "NODE" : "MAPPING"},
                      {"functions", "FUNCTIONS"}}};
  }

  void AddRow(const MemoryRun& run, const Line& line) {
    const Region& region = line.region;
    const MemoryArea& area = *region.area;
    run.BeginRow(result_).Put(NullUnless(!settings_.physical, area.pid), AddressCell{line.start},
                              ShownAs{line.length, of_pages_ ? "" : FormatSize(line.length)},
                              region.samples, line.share);
    result_.Put(OnlyIf{!of_pages_, ShownAs{region.hot, region.hot ? "hot" : ""}},
                OnlyIf{!of_pages_, line.detail.sampled_pages}, line.detail.weight, area.comm,
                area.mapping);
    const auto write_functions = [&](JsonWriter& json) {
      json.BeginArray();
      const std::span all(line.detail.functions);
      for (const auto& [name, samples] : all.first(std::min(all.size(), kMaxFunctions)))
        json.BeginObject().Key("function").String(name).Key("samples").Number(samples).EndObject();
      json.EndArray();
    };
    result_.Row(Nested{write_functions, FunctionsText(line, result_.is_text() ? kMaxFunctionsInText
                                                                              : kMaxFunctions)},
                OnlyIf{!of_pages_, static_cast<double>(region.samples) * kMiB / line.length},
                OnlyIf{!settings_.physical, fmt::format("{}/{}", area.comm, area.pid)});
  }

  const MemorySettings& settings_;
  const bool of_pages_;
  Output& out_;
  ResultWriter result_;
  std::map<const MemoryRun*, PageFold> folds_;
};

}  // namespace

std::unique_ptr<MemoryView> MakeRegionsView(const MemorySettings& settings, Output& out) {
  return std::make_unique<RankingView>(settings, /*of_pages=*/false, out);
}

std::unique_ptr<MemoryView> MakePagesView(const MemorySettings& settings, Output& out) {
  return std::make_unique<RankingView>(settings, /*of_pages=*/true, out);
}

}  // namespace tracerd::inline reports::inline memory
