#include "daemon/history/pieces.h"

#include <algorithm>
#include <map>

namespace tracerd::inline history {
namespace {

Span MakeSpan(uint64_t since_ns, uint64_t until_ns, const std::string& reason) {
  Span span;
  span.set_since_ns(since_ns);
  span.set_until_ns(until_ns);
  span.set_reason(reason);
  return span;
}

std::string ReasonBefore(const std::vector<HistoryFile>& files, size_t index) {
  if (index == 0) return kNotRecorded;
  if (files[index].boot != files[index - 1].boot) return "reboot";
  return files[index].cause == kFollowsOn ? kNotRecorded : files[index].cause;
}

}  // namespace

std::unique_ptr<FileReader> Piece::Open(const HistoryFolder& folder) const {
  return FileReader::Open(roll_up ? folder.Read(*roll_up) : folder.Read(files.front()));
}

std::vector<Piece> Piece::Files() const { return PiecesOf(files, {}, {}); }

std::vector<Piece> PiecesOf(std::span<const HistoryFile> files,
                            std::span<const RollUpFile> roll_ups, TimeWindow window) {
  std::multimap<uint64_t, RollUpFile> by_first;
  for (const RollUpFile& roll_up : roll_ups) by_first.emplace(roll_up.first, roll_up);
  const auto is_inside = [&](const HistoryFile& file) {
    return file.since_ns >= window.since_ns && file.until_ns <= window.until_ns;
  };
  std::vector<Piece> pieces;
  while (!files.empty()) {
    const HistoryFile& file = files.front();
    Piece piece{files.first(1)};
    for (auto [at, end] = by_first.equal_range(file.sequence); at != end; ++at) {
      const auto last =
          std::ranges::lower_bound(files, at->second.last, {}, &HistoryFile::sequence);
      if (last == files.end() || last->sequence != at->second.last) continue;
      const std::span<const HistoryFile> covered(files.begin(), last + 1);
      if (covered.size() >= piece.files.size() && std::ranges::all_of(covered, is_inside)) {
        piece = {covered, at->second};
      }
    }
    const bool goes_on = files.size() > 1 && files[1].cause == kFollowsOn;
    if (file.until_ns > file.since_ns &&
        file.until_ns + (goes_on ? kMaxEarlinessNs : 0) > window.since_ns &&
        file.since_ns - std::min(file.since_ns, kMaxLatenessNs) < window.until_ns) {
      pieces.push_back(piece);
    }
    files = files.subspan(piece.files.size());
  }
  return pieces;
}

TimeWindow HeldTime(const FolderContents& contents) {
  TimeWindow held{kNever, 0};
  for (const HistoryFile& file : contents.files) {
    if (file.until_ns == file.since_ns) continue;
    held = {std::min(held.since_ns, file.since_ns), std::max(held.until_ns, file.until_ns)};
  }
  // A sample's time is rounded down to its second.
  return held.until_ns == 0 ? TimeWindow{0, 0}
                            : TimeWindow{held.since_ns / kSecond * kSecond, held.until_ns};
}

StatusOr<TimeWindow> WindowOf(const v1::HistoryWindow& asked, const FolderContents& contents,
                              uint64_t now_ns) {
  if (asked.until_ns() != 0 && asked.since_ns() >= asked.until_ns()) {
    return Invalid("a window must start before it ends");
  }
  const TimeWindow held = HeldTime(contents);
  // The last few seconds are still on their way to the disk, and are no gap.
  const bool is_current = held.until_ns + kMaxLatenessNs > now_ns;
  uint64_t until_ns = is_current ? held.until_ns : now_ns;
  // After the clock has been set back, some of what is held lies in the future.
  const bool means_until_now = asked.since_ns() != 0 && asked.since_ns() < now_ns;
  if (asked.until_ns() != 0 || means_until_now) {
    until_ns = std::min(until_ns, asked.until_ns() != 0 ? asked.until_ns() : now_ns);
  }
  const uint64_t first_ns = held.until_ns != 0 ? held.since_ns : until_ns;
  const uint64_t since_ns = asked.since_ns() != 0 ? asked.since_ns() : first_ns;
  return TimeWindow{since_ns, std::max(since_ns, until_ns)};
}

std::vector<Span> GapsIn(const FolderContents& contents, TimeWindow window) {
  const std::vector<HistoryFile>& files = contents.files;
  std::multimap<uint64_t, size_t> by_time;
  for (size_t i = 0; i < files.size(); ++i) by_time.emplace(files[i].since_ns, i);
  std::vector<Span> gaps;
  uint64_t covered_ns = window.since_ns;
  const auto add = [&](uint64_t until_ns, const std::string& reason) {
    until_ns = std::min(until_ns, window.until_ns);
    if (until_ns > covered_ns) gaps.push_back(MakeSpan(covered_ns, until_ns, reason));
  };
  for (const auto& [since_ns, index] : by_time) {
    const bool is_rounding = index == 0 && since_ns < covered_ns + kSecond;
    if (!is_rounding) add(since_ns, ReasonBefore(files, index));
    covered_ns = std::max(covered_ns, files[index].until_ns);
  }
  add(kNever, kNotRecorded);
  return gaps;
}

std::optional<Span> DamageIn(const HistoryFile& file, uint64_t reached_ns, TimeWindow window) {
  const uint64_t since_ns = std::max({reached_ns, file.since_ns, window.since_ns});
  const uint64_t until_ns = std::min(file.until_ns, window.until_ns);
  if (since_ns >= until_ns) return std::nullopt;
  return MakeSpan(since_ns, until_ns, "damaged");
}

}  // namespace tracerd::inline history
