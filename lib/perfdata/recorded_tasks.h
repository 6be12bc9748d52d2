// The names of a recording's threads, and the code that its processes and its kernel had mapped,
// as of the last record that was applied. Nothing is forgotten at an exit, which samples may
// follow.
#pragma once

#include <memory>
#include <set>

#include "lib/perfdata/perf_file.h"

namespace tracerd::inline perfdata {

// All that the recording has to tell a file from another of the same path. Each may be empty or 0.
struct FileIdentity {
  std::string path;
  std::string build_id;
  uint64_t inode = 0;
  uint64_t generation = 0;

  auto operator<=>(const FileIdentity&) const = default;
};

struct RecordedMapping {
  uint64_t start = 0;
  uint64_t end = 0;
  // For the kernel, the address of the symbol that ends the path, as in "[kernel.kallsyms]_text".
  uint64_t file_offset = 0;
  // Null for anonymous memory. It lasts as long as the RecordedTasks.
  const FileIdentity* file = nullptr;
};

// Sorted, and without overlaps.
using RecordedMappings = std::vector<RecordedMapping>;
// Null if nothing is mapped there.
const RecordedMapping* FindMapping(const RecordedMappings& mappings, uint64_t address);

inline constexpr std::string_view kKernelMappingName = "[kernel.kallsyms]";

class RecordedTasks {
 public:
  // Takes forks, names, mappings and the kernel's new symbols, and skips any other record.
  Status Apply(const TimedRecord& record);

  // As perf does, it calls a thread that was never named ":TID".
  std::string CommOf(uint32_t tid) const;
  const RecordedMappings& MappingsOf(uint32_t pid) const;
  // Its `file` is null if the recording has none.
  const RecordedMapping& kernel() const { return kernel_; }
  const RecordedMappings& modules() const { return modules_; }
  // BPF programs and the like. A file's path is the symbol's name.
  const RecordedMappings& kernel_symbols() const { return kernel_symbols_; }

 private:
  void ApplyFork(const TimedRecord& record);
  void ApplyMapping(const TimedRecord& record);
  void ApplyKernelSymbol(const TimedRecord& record);
  const FileIdentity* Intern(FileIdentity file);
  RecordedMappings& MappingsToChange(uint32_t pid);
  void Replace(RecordedMappings& mappings, const RecordedMapping& mapping, bool is_code);

  absl::flat_hash_map<uint32_t, std::string> comms_;
  // A child shares its parent's until either changes them.
  absl::flat_hash_map<uint32_t, std::shared_ptr<RecordedMappings>> mappings_;
  std::set<FileIdentity> files_;
  RecordedMapping kernel_;
  RecordedMappings modules_;
  RecordedMappings kernel_symbols_;
  // An upper bound on the memory that mappings and paths take.
  uint64_t allocated_bytes_ = 0;
  size_t longest_list_ = 0;
};

}  // namespace tracerd::inline perfdata
