// --view regions and --view pages, which differ in little but how they cut memory up.
#include <map>

#include "client/reports/memory/memory_view.h"
#include "lib/analysis/memory/regions.h"
#include "lib/base/units.h"
#include "lib/formats/text_table.h"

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
      : settings_(settings), of_pages_(of_pages), out_(out), csv_(out), json_(out) {}

  void Begin() override {
    if (settings_.format != Format::kCsv) return;
    BeginHeader(settings_, csv_).Texts({"pid", "start", "length", "samples", "share"});
    if (!of_pages_) csv_.Texts({"hot", "sampled_pages"});
    csv_.Texts({"weight", "comm", "mapping", "functions"}).EndRow();
  }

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
    TextTable table = MakeTable();
    for (const Region& region :
         std::span(regions).first(std::min(regions.size(), settings_.limit))) {
      const Line line{region, DetailOf(region, fold), region.first_page << shift,
                      region.pages() << shift,
                      static_cast<double>(region.samples) / fold.samples()};
      if (settings_.format == Format::kText) table.AddRow(Cells(line));
      if (settings_.format == Format::kCsv) WriteCsv(run, line);
      if (settings_.format == Format::kJson) WriteJson(run, line);
    }
    if (settings_.format != Format::kText) return;
    out_.Print("# {}\n\n", doubt ? *doubt : Verdict(regions, fold));
    table.Write(out_);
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

  // A column with no title and no cells takes no room.
  TextTable MakeTable() const {
    return TextTable({{""},
                      {"SHARE", TextTable::kRight},
                      {"SAMPLES", TextTable::kRight},
                      {of_pages_ ? "PAGE" : "START"},
                      {of_pages_ ? "" : "LENGTH", TextTable::kRight},
                      {of_pages_ ? "" : "PER MiB", TextTable::kRight},
                      {settings_.physical ? "" : "PROCESS"},
                      {settings_.physical ? "NODE" : "MAPPING"},
                      {"FUNCTIONS"}});
  }

  std::vector<std::string> Cells(const Line& line) const {
    const Region& region = line.region;
    const double per_mib = static_cast<double>(region.samples) * kMiB / line.length;
    return {region.hot ? "hot" : "",
            fmt::format("{:.2f}%", 100 * line.share),
            FormatCount(region.samples),
            fmt::format("{:#x}", line.start),
            of_pages_ ? "" : FormatSize(line.length),
            of_pages_ ? "" : fmt::format("{:.1f}", per_mib),
            settings_.physical ? "" : fmt::format("{}/{}", region.area->comm, region.area->pid),
            region.area->mapping,
            FunctionsText(line, kMaxFunctionsInText)};
  }

  void WriteCsv(const MemoryRun& run, const Line& line) {
    const Region& region = line.region;
    run.BeginRow(csv_).NumberIf(!settings_.physical, region.area->pid);
    csv_.Address(line.start).Number(line.length).Number(region.samples).Real(line.share);
    if (!of_pages_) csv_.Text(region.hot ? "true" : "false").Number(line.detail.sampled_pages);
    csv_.Number(line.detail.weight).Text(region.area->comm).Text(region.area->mapping);
    csv_.Text(FunctionsText(line, kMaxFunctions)).EndRow();
  }

  void WriteJson(const MemoryRun& run, const Line& line) {
    const Region& region = line.region;
    run.BeginLine(json_, of_pages_ ? "page" : "region");
    json_.Key("pid").NumberIf(!settings_.physical, region.area->pid);
    json_.Key("start").Address(line.start).Key("length").Number(line.length);
    json_.Key("samples").Number(region.samples).Key("share").Real(line.share);
    if (!of_pages_) {
      json_.Key("hot").Bool(region.hot).Key("sampled_pages").Number(line.detail.sampled_pages);
    }
    json_.Key("weight").Number(line.detail.weight).Key("comm").String(region.area->comm);
    json_.Key("mapping").String(region.area->mapping).Key("functions").BeginArray();
    const std::span functions(line.detail.functions);
    for (const auto& [name, samples] : functions.first(std::min(functions.size(), kMaxFunctions))) {
      json_.BeginObject().Key("function").String(name).Key("samples").Number(samples).EndObject();
    }
    json_.EndArray().EndLine();
  }

  const MemorySettings& settings_;
  const bool of_pages_;
  Output& out_;
  CsvWriter csv_;
  JsonWriter json_;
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
