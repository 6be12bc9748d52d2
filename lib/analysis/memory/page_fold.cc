#include "lib/analysis/memory/page_fold.h"

#include <algorithm>
#include <bit>

#include "lib/base/units.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline analysis {
namespace {

constexpr uint64_t kMaxHeatRows = 256;
constexpr uint64_t kMaxHeatColumns = 160;
// What stands in for a mapping where there is none.
constexpr uint64_t kUnmappedExtentBytes = 2 * kMiB;
constexpr uint64_t kPhysicalExtentBytes = kGiB;

struct SegmentFunctions {
  explicit SegmentFunctions(std::shared_ptr<char> owner) : owner(std::move(owner)) {}

  std::shared_ptr<char> owner;
  std::vector<std::optional<uint32_t>> by_frame;
};

}  // namespace

std::span<const PageUse> MemoryArea::UsesIn(uint64_t first, uint64_t end) const {
  return {std::ranges::lower_bound(uses, first, {}, &PageUse::page),
          std::ranges::lower_bound(uses, end, {}, &PageUse::page)};
}

int HeatRowShift(uint64_t pages) { return std::bit_width((pages - 1) / kMaxHeatRows); }

void PageFold::Backing::AddExtent(uint64_t first, uint64_t end) {
  auto next = extents.upper_bound(first);
  if (next != extents.begin() && std::prev(next)->second >= first) {
    if ((--next)->second >= end) return;
    first = next->first;
  }
  for (; next != extents.end() && next->first <= end; next = extents.erase(next)) {
    end = std::max(end, next->second);
  }
  extents.emplace(first, end);
}

PageFold::Backing* PageFold::BackingOf(const Rows& rows, const MemoryFields& fields, size_t row) {
  const uint64_t node = rows.value(row, fields.node);
  const uint64_t pid = options_.physical ? 0 : rows.value(row, fields.pid);
  const std::string name = !options_.physical ? std::string(rows.text(row, fields.mapping))
                           : node == kNoNode  ? "[unknown node]"
                                              : fmt::format("[node {}]", node);
  const auto [entry, is_new] = backings_.try_emplace({pid, name}, Backing{pid, "", name});
  if (is_new && !page_room_.Take()) {
    backings_.erase(entry);
    return nullptr;
  }
  if (!options_.physical && (is_new || rows.value(row, fields.tid) == pid)) {
    entry->second.comm = rows.text(row, fields.comm);
  }
  return &entry->second;
}

PageUse* PageFold::UseOf(Backing& backing, uint64_t page, uint32_t function) {
  const auto find_or_add = [&](uint32_t user, FoldRoom& room) -> PageUse* {
    const auto [entry, is_new] = backing.uses.try_emplace({page, user}, PageUse{page, user});
    if (!is_new || room.Take()) return &entry->second;
    backing.uses.erase(entry);
    return nullptr;
  };
  PageUse* use = find_or_add(function, use_room_);
  return use != nullptr ? use : find_or_add(FunctionNamed(kOtherName), page_room_);
}

AddressRange PageFold::ExtentOf(const Rows& rows, const MemoryFields& fields, size_t row,
                                uint64_t address) const {
  const auto around = [address](uint64_t bytes) {
    const uint64_t start = address / bytes * bytes;
    return AddressRange{start, start + std::min(bytes, UINT64_MAX - start)};
  };
  if (options_.physical) return around(kPhysicalExtentBytes);
  AddressRange extent{rows.value(row, fields.mapping_start), rows.value(row, fields.mapping_end)};
  if (address < extent.start || address >= extent.end) extent = around(kUnmappedExtentBytes);
  return {std::max(extent.start, options_.range.start), std::min(extent.end, options_.range.end)};
}

uint32_t PageFold::FunctionOf(const Segment& segment, uint64_t frame) {
  auto& by_frame = segment.State<SegmentFunctions>(identity_.get(), identity_).by_frame;
  if (frame > segment.frames()) frame = 0;
  if (frame >= by_frame.size()) by_frame.resize(segment.frames() + 1);
  if (!by_frame[frame]) {
    by_frame[frame] = FunctionNamed(FunctionNameOf(segment, segment.frame(frame)));
  }
  return *by_frame[frame];
}

uint32_t PageFold::FunctionNamed(std::string name) {
  if (use_room_.has_refused() && !function_ids_.contains(name)) name = kOtherName;
  const auto [entry, is_new] = function_ids_.try_emplace(std::move(name), functions_.size());
  if (is_new) functions_.push_back(entry->first);
  return entry->second;
}

uint64_t PageFold::ColumnOf(uint64_t time_ns) {
  const uint64_t elapsed_ns = std::max(time_ns, start_ns_) - start_ns_;
  while (elapsed_ns / column_ns_ >= kMaxHeatColumns) {
    column_ns_ *= 2;
    columns_ = (columns_ + 1) / 2;
    for (auto& [key, backing] : backings_) {
      for (const auto& [cell, samples] : std::exchange(backing.heat, {})) {
        backing.heat[{cell.first, cell.second / 2}] += samples;
      }
    }
  }
  const uint64_t column = elapsed_ns / column_ns_;
  columns_ = std::max(columns_, column + 1);
  return column;
}

void PageFold::Add(const Rows& rows) {
  const MemoryFields& fields = MemoryFields::Of(rows);
  const int owner_field = options_.physical ? fields.node : fields.mapping;
  Backing* backing = nullptr;
  std::pair<uint64_t, uint64_t> backing_key;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    uint64_t address = rows.value(row, fields.address);
    if (!options_.range.Holds(address)) continue;
    if (options_.physical) address = rows.value(row, fields.physical_address);
    if (!AddressRange().Holds(address)) continue;

    const std::pair key(rows.value(row, fields.pid), rows.value(row, owner_field));
    if (backing == nullptr || key != backing_key) backing = BackingOf(rows, fields, row);
    backing_key = key;
    if (backing == nullptr) continue;
    const uint64_t page = address >> options_.page_shift;
    PageUse* use = UseOf(*backing, page, FunctionOf(rows.segment, rows.value(row, fields.frame)));
    if (use == nullptr) continue;
    const uint64_t time_ns = rows.time_ns(row);
    if (samples_++ == 0) start_ns_ = time_ns;
    ++use->samples;
    use->weight += rows.value(row, fields.weight);
    use->first_ns = std::min(use->first_ns, time_ns);

    const AddressRange extent = ExtentOf(rows, fields, row, address);
    const uint64_t first_page = extent.start >> options_.page_shift;
    const uint64_t pages = extent.Pages(options_.page_shift);
    backing->AddExtent(first_page, first_page + pages);
    if (!options_.keeps_heat) continue;
    const int shift = HeatRowShift(pages);
    const uint64_t column = ColumnOf(time_ns);
    ++backing->heat[{std::max(page >> shift << shift, first_page), column}];
  }
}

std::vector<MemoryArea> PageFold::Areas() const {
  std::vector<MemoryArea> areas;
  for (const auto& [key, backing] : backings_) {
    const size_t first_area = areas.size();
    for (const auto& [first, end] : backing.extents) {
      areas.push_back({backing.pid, backing.comm, backing.name, first, end});
    }
    const std::span<MemoryArea> own = std::span(areas).subspan(first_area);
    const auto area_of = [own](uint64_t page) -> MemoryArea& {
      return *std::ranges::upper_bound(own, page, {}, &MemoryArea::end_page);
    };
    for (const auto& [use_key, use] : backing.uses) {
      MemoryArea& area = area_of(use.page);
      area.uses.push_back(use);
      area.samples += use.samples;
    }
    for (const auto& [cell, samples] : backing.heat) {
      area_of(cell.first).heat.push_back({cell.first, cell.second, samples});
    }
  }
  for (MemoryArea& area : areas) {
    std::ranges::sort(area.uses, {}, &PageUse::page);
    std::ranges::sort(area.heat, {}, &HeatCell::first_page);
  }
  std::ranges::stable_sort(areas, std::greater(), &MemoryArea::samples);
  return areas;
}

}  // namespace tracerd::inline analysis
