#include "lib/perfdata/recorded_tasks.h"

#include <sys/mman.h>

#include "lib/base/units.h"
#include "lib/perfdata/byte_reader.h"

namespace tracerd::inline perfdata {
namespace {

// PID_MAX_LIMIT.
constexpr size_t kMaxTasks = 4 << 20;
// Twice the kernel's default for all the mappings of a process. Only those of code are kept.
constexpr size_t kMaxMappings = 131072;
constexpr uint64_t kMaxAllocatedBytes = 2 * kGiB;
constexpr size_t kMaxCommBytes = 64;
constexpr uint64_t kEndOf32Bits = uint64_t{1} << 32;

// The memory in which a JIT's code may lie.
bool IsAnonymous(std::string_view path) {
  if (path.starts_with('[')) return !path.starts_with("[vdso");
  return std::ranges::any_of(
      std::array{"//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:"},
      [&](const char* start) { return path.starts_with(start); });
}

template <typename Mappings>
auto FirstEndingAfter(Mappings& mappings, uint64_t address) {
  return std::ranges::upper_bound(mappings, address, {}, &RecordedMapping::end);
}

}  // namespace

const RecordedMapping* FindMapping(const RecordedMappings& mappings, uint64_t address) {
  const auto found = FirstEndingAfter(mappings, address);
  return found != mappings.end() && found->start <= address ? &*found : nullptr;
}

Status RecordedTasks::Apply(const TimedRecord& record) {
  const perf_event_header header = record.header();
  if (header.type == PERF_RECORD_FORK) ApplyFork(record);
  if (header.type == PERF_RECORD_MMAP || header.type == PERF_RECORD_MMAP2) ApplyMapping(record);
  if (header.type == PERF_RECORD_KSYMBOL) ApplyKernelSymbol(record);
  if (header.type == PERF_RECORD_COMM) {
    ByteReader in(record.body());
    const uint32_t pid = in.U32();
    std::string& comm = comms_[in.U32()];
    comm = in.Text().substr(0, kMaxCommBytes);
    if (header.misc & PERF_RECORD_MISC_COMM_EXEC) mappings_.erase(pid);
  }
  if (std::max(comms_.size(), mappings_.size()) > kMaxTasks) {
    return Exhausted("it has over {} threads", kMaxTasks);
  }
  if (longest_list_ > kMaxMappings) {
    return Exhausted("a process in it has over {} mappings of code", kMaxMappings);
  }
  if (allocated_bytes_ > kMaxAllocatedBytes) {
    return Exhausted("its mappings take over {}", FormatSize(kMaxAllocatedBytes));
  }
  return OkStatus();
}

void RecordedTasks::ApplyFork(const TimedRecord& record) {
  ByteReader in(record.body());
  const uint32_t pid = in.U32();
  const uint32_t parent_pid = in.U32();
  const uint32_t tid = in.U32();
  const uint32_t parent_tid = in.U32();
  if (comms_.contains(parent_tid)) {
    comms_.insert_or_assign(tid, CommOf(parent_tid));
  } else {
    comms_.erase(tid);
  }
  if (pid == parent_pid) return;
  // perf marks the forks that it makes up for running processes, whose own mappings follow.
  const auto parent = mappings_.find(parent_pid);
  if (parent == mappings_.end() || record.header().misc & PERF_RECORD_MISC_FORK_EXEC) {
    mappings_.erase(pid);
  } else {
    mappings_.insert_or_assign(pid, std::shared_ptr(parent->second));
  }
}

void RecordedTasks::ApplyMapping(const TimedRecord& record) {
  const perf_event_header header = record.header();
  ByteReader in(record.body());
  const auto pid = static_cast<uint32_t>(in.U64());
  RecordedMapping mapping{.start = in.U64()};
  mapping.end = mapping.start + std::min(in.U64(), ~mapping.start);
  mapping.file_offset = in.U64();
  FileIdentity file;
  bool is_code = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
  if (header.type == PERF_RECORD_MMAP2) {
    if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
      const auto size = static_cast<uint8_t>(in.U32());
      file.build_id = in.Bytes(kBuildIdRoom).substr(0, size);
    } else {
      // A device's number may change with each boot or mount.
      in.U64();
      file.inode = in.U64();
      file.generation = in.U64();
    }
    is_code = (in.U64() & PROT_EXEC) != 0;
  }
  file.path = in.Text();
  if (in.overran() || mapping.start == mapping.end) return;

  const int mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
  if (mode == PERF_RECORD_MISC_KERNEL) {
    mapping.file = Intern(std::move(file));
    if (!mapping.file->path.starts_with(kKernelMappingName))
      return Replace(modules_, mapping, true);
    kernel_ = mapping;
  } else if (mode == PERF_RECORD_MISC_USER) {
    if (file.path == "[vdso]" && mapping.start < kEndOf32Bits) file.path = "[vdso32]";
    if (is_code && !IsAnonymous(file.path)) mapping.file = Intern(std::move(file));
    const RecordedMappings& present = MappingsOf(pid);
    const auto next = FirstEndingAfter(present, mapping.start);
    const bool covers_code = next != present.end() && next->start < mapping.end;
    if (is_code || covers_code) Replace(MappingsToChange(pid), mapping, is_code);
  }
}

void RecordedTasks::ApplyKernelSymbol(const TimedRecord& record) {
  ByteReader in(record.body());
  RecordedMapping symbol{.start = in.U64()};
  symbol.end = symbol.start + in.U32();
  const bool is_gone = (in.U32() >> 16 & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0;
  symbol.file = Intern({.path = std::string(in.Text())});
  if (symbol.start < symbol.end) Replace(kernel_symbols_, symbol, !is_gone);
}

const FileIdentity* RecordedTasks::Intern(FileIdentity file) {
  const auto [entry, is_new] = files_.insert(std::move(file));
  if (is_new) allocated_bytes_ += 2 * sizeof(FileIdentity) + entry->path.size();
  return &*entry;
}

RecordedMappings& RecordedTasks::MappingsToChange(uint32_t pid) {
  std::shared_ptr<RecordedMappings>& mappings = mappings_[pid];
  if (mappings.use_count() != 1) {
    mappings = std::make_shared<RecordedMappings>(MappingsOf(pid));
    allocated_bytes_ += mappings->size() * sizeof(RecordedMapping);
  }
  return *mappings;
}

// Clears the range of `mapping`, and puts it there if it is code.
void RecordedTasks::Replace(RecordedMappings& mappings, const RecordedMapping& mapping,
                            bool is_code) {
  // Afterwards no mapping straddles `address`. Returns the first one from there on.
  const auto split_at = [&mappings](uint64_t address) {
    auto at = FirstEndingAfter(mappings, address);
    if (at != mappings.end() && at->start < address) {
      const RecordedMapping upper{address, at->end, at->file_offset + address - at->start,
                                  at->file};
      at->end = address;
      at = mappings.insert(at + 1, upper);
    }
    return at - mappings.begin();
  };
  const ptrdiff_t first = split_at(mapping.start);
  const ptrdiff_t last = split_at(mapping.end);
  const auto place = mappings.erase(mappings.begin() + first, mappings.begin() + last);
  if (is_code) mappings.insert(place, mapping);
  if (first == last) allocated_bytes_ += sizeof(RecordedMapping);
  longest_list_ = std::max(longest_list_, mappings.size());
}

std::string RecordedTasks::CommOf(uint32_t tid) const {
  if (const auto found = comms_.find(tid); found != comms_.end()) return found->second;
  return tid == 0 ? "swapper" : fmt::format(":{}", static_cast<int32_t>(tid));
}

const RecordedMappings& RecordedTasks::MappingsOf(uint32_t pid) const {
  static const RecordedMappings none;
  const auto found = mappings_.find(pid);
  return found != mappings_.end() && found->second ? *found->second : none;
}

}  // namespace tracerd::inline perfdata
