// A process's mappings at one moment. The task table hands these out as immutable snapshots, so
// another thread can unwind a sample against what was mapped when it was taken.
#pragma once

#include <memory>
#include <vector>

#include "daemon/tasks/mapped_file.h"
#include "daemon/tasks/tallied_bytes.h"

namespace tracerd::inline tasks {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  // PROT_ bits.
  uint32_t protection = 0;
  // Never null.
  std::shared_ptr<const MappedFile> file;
  // When the mapping was made, or seen in /proc.
  uint64_t time_ns = 0;

  bool Contains(uint64_t address) const { return address - start < end - start; }
  uint64_t FileOffset(uint64_t address) const { return address - start + file_offset; }
};

// Which addresses a process had mapped, as read from /proc between two moments.
struct MappingSurvey {
  struct Range {
    uint64_t start = 0;
    uint64_t end = 0;
  };

  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  // In address order. Empty if the process could not be read.
  std::vector<Range> ranges;

  bool ShowsGone(const Mapping& mapping) const;
};

class AddressSpace {
 public:
  // Empty, as after an exec. `tally` counts the memory of this space and of all its copies.
  AddressSpace(pid_t pid, std::shared_ptr<const Fd> root, ByteTally tally = nullptr);
  // The copy that a forked child starts with.
  AddressSpace ForkedAs(pid_t pid) const;
  // A copy with the same pid and lifetime that holds only `mapping`, and so takes little memory.
  AddressSpace WithOnly(const Mapping& mapping) const;

  // Adds `mapping`, replacing whatever it overlaps. perf reports no munmap, so a mapping goes only
  // when it is replaced or a survey shows that it has gone.
  void Map(const Mapping& mapping);
  // Null if nothing is mapped there.
  const Mapping* Find(uint64_t address) const;
  // The file mapped at the lowest address; null if there is none.
  std::shared_ptr<const MappedFile> FirstFile() const;
  // In address order.
  std::vector<Mapping> List() const;
  size_t size() const { return size_; }

  // The memory that this object uses, including chunks shared with its copies.
  size_t bytes() const { return IndexBytes() + size_ * sizeof(Mapping); }

  // Whether the list has grown enough to be checked against /proc for unmapped ranges.
  bool NeedsSurvey() const;
  // Stores a survey for removing stale mappings. Records lag behind /proc, so the survey is applied
  // only when Map gets a mapping newer than the survey.
  void set_survey(MappingSurvey survey);
  // Call after reading the space from /proc, when it has no stale mappings.
  void MarkSurveyed() { surveyed_size_ = size_; }

  pid_t pid() const { return pid_; }
  // A unique id for one run of one program. It changes at a fork or an exec, and is never reused.
  uint64_t lifetime() const { return lifetime_; }
  // The process's root directory, for its JIT map. May be null.
  const std::shared_ptr<const Fd>& root() const { return root_; }
  void set_root(std::shared_ptr<const Fd> root) { root_ = std::move(root); }

 private:
  // A chunk of adjacent mappings, shared copy-on-write between snapshots. A process can have tens
  // of thousands of mappings, and each queued sample may hold a snapshot.
  struct Neighbours {
    std::vector<Mapping> mappings;
    TalliedBytes bytes;
  };
  using Chunk = std::shared_ptr<const Neighbours>;
  using ChunkIterator = std::vector<Chunk>::const_iterator;

  AddressSpace(pid_t pid, uint64_t lifetime, std::shared_ptr<const Fd> root, ByteTally tally)
      : pid_(pid),
        lifetime_(lifetime),
        root_(std::move(root)),
        index_bytes_(std::move(tally), IndexBytes()) {}

  size_t IndexBytes() const { return sizeof(AddressSpace) + chunks_.size() * sizeof(Chunk); }
  void Weed();
  void Replace(ChunkIterator first, ChunkIterator last, std::vector<Mapping> mappings);

  pid_t pid_;
  uint64_t lifetime_;
  std::shared_ptr<const Fd> root_;
  // In address order. None is empty.
  std::vector<Chunk> chunks_;
  TalliedBytes index_bytes_;
  size_t size_ = 0;
  size_t surveyed_size_ = 0;
  std::shared_ptr<const MappingSurvey> survey_;
};

}  // namespace tracerd::inline tasks
