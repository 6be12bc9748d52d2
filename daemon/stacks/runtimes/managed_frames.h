// The names of one Symbolizer's managed frames. In a stack, such a frame is a CodeAddress in a file
// that stands for this table.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "daemon/stacks/code_file.h"

namespace tracerd::inline stacks {

class ManagedFrames {
 public:
  ManagedFrames();

  // `runtime` must be a constant.
  CodeAddress Add(std::string_view runtime, const ManagedFrame& frame);
  bool Holds(CodeAddress address) const { return address.file == &file_; }
  const ManagedFrame& FrameAt(CodeAddress address) const { return entries_[address.offset].frame; }
  uint32_t AddToStream(BatchBuilder& builder, CodeAddress address) const;

  // Call between batches. Empties the table if it has grown too large, which changes generation():
  // addresses from an earlier generation mean nothing.
  void Trim();
  uint64_t generation() const { return file_.record().frame_key; }

 private:
  struct Entry {
    std::string_view runtime;
    ManagedFrame frame;
  };
  using Key = std::tuple<std::string_view, std::string_view, std::string_view, uint32_t>;

  CodeFile file_;
  // A deque, since the keys point into the entries.
  std::deque<Entry> entries_;
  absl::flat_hash_map<Key, uint64_t> indexes_;
  size_t bytes_ = 0;
};

}  // namespace tracerd::inline stacks
