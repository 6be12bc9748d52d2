// A process's mappings at one moment. The task table hands these out as immutable snapshots, so
// another thread can unwind a sample against what was mapped when it was taken.
#pragma once

#include <memory>
#include <vector>

#include "daemon/tasks/mapped_file.h"

namespace tracerd {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  // PROT_ bits.
  uint32_t protection = 0;
  // Never null.
  std::shared_ptr<const MappedFile> file;

  bool Contains(uint64_t address) const { return address - start < end - start; }
  uint64_t FileOffset(uint64_t address) const { return address - start + file_offset; }
};

class AddressSpace {
 public:
  // Empty, as after an exec.
  AddressSpace(pid_t pid, std::shared_ptr<const Fd> root);
  // The copy that a forked child starts with.
  AddressSpace ForkedAs(pid_t pid) const;
  // The same run of the same process with just this mapping, which is cheap to keep.
  AddressSpace WithOnly(const Mapping& mapping) const;

  // Replaces whatever it overlaps. The kernel reports no munmap, so that is how a mapping ends.
  void Map(const Mapping& mapping);
  // Null if nothing is mapped there.
  const Mapping* Find(uint64_t address) const;
  // In address order.
  std::vector<Mapping> List() const;
  size_t size() const { return size_; }

  // Whether so many have been added that those which were unmapped should be weeded out.
  bool NeedsRefresh() const;
  // Takes the mappings of `current`, which is empty if the process's could not be read.
  void Refresh(const AddressSpace& current);

  pid_t pid() const { return pid_; }
  // Names one run of one program: it changes at a fork or an exec, and is never used again.
  uint64_t lifetime() const { return lifetime_; }
  // The process's root directory, for its JIT map. May be null.
  const std::shared_ptr<const Fd>& root() const { return root_; }
  void set_root(std::shared_ptr<const Fd> root) { root_ = std::move(root); }

 private:
  // A run of neighbours. Copies share those that neither has changed, since a process can have tens
  // of thousands of mappings, and a snapshot for each sample that waits.
  using Chunk = std::shared_ptr<const std::vector<Mapping>>;

  AddressSpace(pid_t pid, uint64_t lifetime, std::shared_ptr<const Fd> root)
      : pid_(pid), lifetime_(lifetime), root_(std::move(root)) {}

  pid_t pid_;
  uint64_t lifetime_;
  std::shared_ptr<const Fd> root_;
  // In address order. None is empty.
  std::vector<Chunk> chunks_;
  size_t size_ = 0;
  size_t size_at_refresh_ = 0;
};

}  // namespace tracerd
