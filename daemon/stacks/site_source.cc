#include "daemon/stacks/site_source.h"

#include <algorithm>
#include <span>
#include <utility>

namespace tracerd::inline stacks {

const Site* SiteSource::GetNamed(CodeAddress address) {
  const Site* site = Get(address);
  if (site == nullptr || !site->awaits_name) return site;
  FileRecord& record = address.file->record();
  if (record.failure != v1::Frame::NAMED) return site;
  record.needs_names_at_once = true;
  record.wanted_offsets.push_back(address.offset);
  client_.FetchSites(*address.file);
  return Get(address);
}

uint32_t SiteSource::FunctionOffsetAt(CodeAddress address) {
  const Site* site = Get(address);
  if (site != nullptr && site->function_offset == kUnknownFunctionOffset) site = GetNamed(address);
  return site != nullptr ? site->function_offset : kUnknownFunctionOffset;
}

void SiteSource::WantLines(CodeAddress address, Site& site) {
  FileRecord& record = address.file->record();
  if (record.wanted_lines.empty()) wanting_lines_.push_back(record.handle.lock());
  record.wanted_lines.push_back(address.offset);
  site.lines = Site::kWanted;
}

uint64_t SiteSource::MarkLines() {
  for (CodeFileRef& file : wanting_lines_) {
    std::vector<uint64_t> offsets = std::exchange(file->record().wanted_lines, {});
    std::ranges::sort(offsets);
    marked_lines_.push_back({std::move(file), std::move(offsets)});
  }
  wanting_lines_.clear();
  return finished_lines_ + marked_lines_.size();
}

bool SiteSource::FetchSomeLines(uint64_t mark, const Meanwhile& meanwhile) {
  if (finished_lines_ >= mark) return false;
  LinesOfFile& next = marked_lines_.front();
  next.fetched +=
      client_.FetchLines(*next.file, std::span(next.offsets).subspan(next.fetched), meanwhile);
  if (next.fetched == next.offsets.size()) {
    marked_lines_.pop_front();
    ++finished_lines_;
  }
  return true;
}

}  // namespace tracerd::inline stacks
