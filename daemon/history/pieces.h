// What to read for a window of time, and which of that time has no data.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/history/file_reader.h"
#include "daemon/history/folder.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline history {

// One file, or a roll-up that stands for some.
struct Piece {
  std::span<const HistoryFile> files;
  std::optional<RollUpFile> roll_up;

  uint64_t since_ns() const { return files.front().since_ns; }
  uint64_t until_ns() const { return files.back().until_ns; }
  // Null if it cannot be read.
  std::unique_ptr<FileReader> Open(const HistoryFolder& folder) const;
  // For a roll-up that is damaged.
  std::vector<Piece> Files() const;
};

// In the order of writing. They point into `files`. A roll-up is used if it is wholly in the
// window.
std::vector<Piece> PiecesOf(std::span<const HistoryFile> files,
                            std::span<const RollUpFile> roll_ups, TimeWindow window);

using Span = v1::TimelineResponse::Span;

// Both ends are 0 if nothing is held.
TimeWindow HeldTime(const FolderContents& contents);
// Fills in the ends that are 0, and ends it no later than the data can.
StatusOr<TimeWindow> WindowOf(const v1::HistoryWindow& asked, const FolderContents& contents,
                              uint64_t now_ns);
// In time order.
std::vector<Span> GapsIn(const FolderContents& contents, TimeWindow window);
// The part of the window that `file` should have had, if it could be read only up to `reached_ns`.
std::optional<Span> DamageIn(const HistoryFile& file, uint64_t reached_ns, TimeWindow window);

}  // namespace tracerd::inline history
