#include "lib/formats/heat_map.h"

#include <algorithm>
#include <map>

#include "lib/analysis/memory/regions.h"
#include "lib/formats/html_page.h"

namespace tracerd::inline formats {
namespace {

constexpr std::string_view kHeatMapStyle =
#include "lib/formats/web/heat_map.css.inc"
    ;
constexpr std::string_view kHeatMapBody =
#include "lib/formats/web/heat_map.html.inc"
    ;
constexpr std::string_view kChartsScript =
#include "lib/formats/web/heat_charts.js.inc"
    ;
constexpr std::string_view kHeatMapScript =
#include "lib/formats/web/heat_page.js.inc"
    ;

constexpr size_t kMaxBands = 8;
constexpr size_t kMaxRegions = 10;
constexpr size_t kMaxFunctions = 3;
// An area with a smaller share of the samples would be a band of next to nothing.
constexpr double kLeastBandShare = 0.002;

class MapWriter {
 public:
  MapWriter(const HeatMap& map, JsonWriter& json)
      : map_(map),
        fold_(map.fold),
        shift_(fold_.options().page_shift),
        areas_(fold_.Areas()),
        regions_(FindRegions(areas_, map.seeks_hot_set)),
        json_(json) {
    for (const Region& region : regions_) {
      if (region.hot && !map.hot) hot_.push_back(region);
    }
    for (const MemoryArea& area : areas_) {
      if (!map.hot) break;
      const uint64_t first = std::max(area.first_page, map.hot->start >> shift_);
      const uint64_t end = std::min(area.end_page, ((map.hot->end - 1) >> shift_) + 1);
      if (first < end) hot_.push_back({&area, first, end});
    }
  }

  void Write() {
    json_.BeginObject().Key("description").BeginArray();
    for (const std::string& line : map_.description) json_.String(line);
    json_.EndArray().Key("samples").Number(fold_.samples());
    json_.Key("page_bytes").Number(uint64_t{1} << shift_);
    json_.Key("columns").Number(fold_.columns()).Key("column_ns").Number(fold_.column_ns());
    json_.Key("hot_is_given").Bool(map_.hot.has_value());

    json_.Key("areas").Number(areas_.size()).Key("bands").BeginArray();
    std::vector<Region> all;
    for (const MemoryArea& area : areas_) {
      all.push_back({&area, area.first_page, area.end_page, area.samples});
      const bool is_large = area.samples >= kLeastBandShare * fold_.samples();
      if (all.size() == 1 || (all.size() <= kMaxBands && is_large)) WriteBand(all.back());
    }
    json_.EndArray().Key("regions").BeginArray();
    for (size_t i = 0; i < std::min(regions_.size(), kMaxRegions); ++i) WriteRegion(regions_[i]);
    json_.EndArray();
    WriteGrowth("pages", all);
    WriteGrowth("hot_pages", hot_);
    json_.EndObject();
  }

 private:
  void WritePlace(const Region& region) {
    json_.Key("start").Address(region.first_page << shift_);
    json_.Key("length").Number(region.pages() << shift_).Key("samples").Number(region.samples);
    json_.Key("pid").Number(region.area->pid).Key("comm").String(region.area->comm);
    json_.Key("mapping").String(region.area->mapping);
  }

  // Offsets are from the band's start, since a JavaScript number cannot hold every address.
  void WriteBand(const Region& whole) {
    const MemoryArea& area = *whole.area;
    const int row_shift = HeatRowShift(whole.pages());
    const uint64_t first_row = area.first_page >> row_shift;
    std::map<std::pair<uint64_t, uint64_t>, uint64_t> cells;
    for (const HeatCell& cell : area.heat) {
      cells[{(cell.first_page >> row_shift) - first_row, cell.column}] += cell.samples;
    }
    json_.BeginObject();
    WritePlace(whole);
    json_.Key("row_bytes").Number(uint64_t{1} << row_shift << shift_);
    json_.Key("first_row_skip").Number((area.first_page - (first_row << row_shift)) << shift_);
    // Row, column and samples, over and over.
    json_.Key("cells").BeginArray();
    for (const auto& [cell, samples] : cells) {
      json_.Number(cell.first).Number(cell.second).Number(samples);
    }
    json_.EndArray().Key("hot").BeginArray();
    for (const Region& hot : hot_) {
      if (hot.area != &area) continue;
      json_.BeginArray().Number((hot.first_page - area.first_page) << shift_);
      json_.Number(hot.pages() << shift_).EndArray();
    }
    json_.EndArray().EndObject();
  }

  void WriteRegion(const Region& region) {
    json_.BeginObject();
    WritePlace(region);
    json_.Key("hot").Bool(region.hot).Key("functions").BeginArray();
    const RegionDetail detail = DetailOf(region, fold_);
    for (size_t i = 0; i < std::min(detail.functions.size(), kMaxFunctions); ++i) {
      json_.String(detail.functions[i].first);
    }
    json_.EndArray().EndObject();
  }

  // The distinct pages of `regions` that had been seen by the end of each column.
  void WriteGrowth(std::string_view key, std::span<const Region> regions) {
    std::vector<uint64_t> new_pages(fold_.columns());
    for (const Region& region : regions) {
      const std::span<const PageUse> uses = region.uses();
      uint64_t first_ns = kNever;
      for (size_t i = 0; i < uses.size(); ++i) {
        first_ns = std::min(first_ns, uses[i].first_ns);
        if (i + 1 < uses.size() && uses[i + 1].page == uses[i].page) continue;
        ++new_pages[(std::max(first_ns, fold_.start_ns()) - fold_.start_ns()) / fold_.column_ns()];
        first_ns = kNever;
      }
    }
    json_.Key(key).BeginArray();
    uint64_t pages = 0;
    for (const uint64_t added : new_pages) json_.Number(pages += added);
    json_.EndArray();
  }

  const HeatMap& map_;
  const PageFold& fold_;
  const int shift_;
  const std::vector<MemoryArea> areas_;
  const std::vector<Region> regions_;
  std::vector<Region> hot_;
  JsonWriter& json_;
};

}  // namespace

void WriteHeatMaps(std::string_view title, std::span<const HeatMap> maps, Output& out) {
  const auto write_data = [&](JsonWriter& json) {
    json.BeginObject().Key("title").String(title).Key("maps").BeginArray();
    for (const HeatMap& map : maps) MapWriter(map, json).Write();
    json.EndArray().EndObject();
  };
  WriteHtmlPage({title, kHeatMapStyle, kHeatMapBody, {kChartsScript, kHeatMapScript}, write_data},
                out);
}

}  // namespace tracerd::inline formats
