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
  // When it was made, or seen in /proc.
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
  // The same run of the same process with just this mapping, which is cheap to keep.
  AddressSpace WithOnly(const Mapping& mapping) const;

  // Replaces whatever it overlaps. The kernel reports no munmap, so that is how a mapping ends.
  void Map(const Mapping& mapping);
  // Null if nothing is mapped there.
  const Mapping* Find(uint64_t address) const;
  // The file that is mapped lowest; null if there is none.
  std::shared_ptr<const MappedFile> FirstFile() const;
  // In address order.
  std::vector<Mapping> List() const;
  size_t size() const { return size_; }

  // Its memory, with all that it shares.
  size_t bytes() const { return IndexBytes() + size_ * sizeof(Mapping); }

  // Whether so many have been added that those which were unmapped should be weeded out.
  bool NeedsSurvey() const;
  // Records lag behind /proc, so the survey waits until Map is given one that is later than it.
  void set_survey(MappingSurvey survey);
  // For a space that was just read from /proc, and so has nothing to weed out.
  void MarkSurveyed() { surveyed_size_ = size_; }

  pid_t pid() const { return pid_; }
  // Names one run of one program: it changes at a fork or an exec, and is never used again.
  uint64_t lifetime() const { return lifetime_; }
  // The process's root directory, for its JIT map. May be null.
  const std::shared_ptr<const Fd>& root() const { return root_; }
  void set_root(std::shared_ptr<const Fd> root) { root_ = std::move(root); }

 private:
  // A run of neighbours. Copies share those that neither has changed, since a process can have tens
  // of thousands of mappings, and a snapshot for each sample that waits.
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
