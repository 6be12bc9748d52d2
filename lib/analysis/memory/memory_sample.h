// Rows of type "memory_sample". Each names its own mapping, so any slice of a stream stands alone.
#pragma once

#include <string>

#include "lib/base/status.h"
#include "lib/stream/schema.h"
#include "lib/stream/segment.h"

namespace tracerd::inline analysis {

inline constexpr std::string_view kMemorySampleType = "memory_sample";
inline constexpr uint64_t kNoNode = UINT64_MAX;

v1::Schema MakeMemorySchema(std::string_view event);

// For the writer of such rows. An address is 0 where the sample gave none.
enum MemoryField {
  kMemoryAddress = kFirstOwnField,
  kMemoryPhysicalAddress,
  kMemoryWeight,
  kMemoryDataSource,
  kMemoryNode,
  kMemoryFrame,
  kMemoryMapping,
  kMemoryMappingStart,
  kMemoryMappingEnd,
};

// For their readers, which find fields by name.
struct MemoryFields {
  explicit MemoryFields(const RowSchema& schema);
  static const MemoryFields& Of(const Rows& rows);

  int cpu, pid, tid, comm, address, physical_address, weight, data_source, node, frame, mapping,
      mapping_start, mapping_end;
};

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = UINT64_MAX;

  // "START+LENGTH", as in 0x7f0000000000+4G, or "START-END" in hexadecimal, as in /proc/PID/maps.
  static StatusOr<AddressRange> Parse(std::string_view text);
  std::string ToText() const;

  uint64_t length() const { return end - start; }
  // Never 0, which stands for no address.
  bool Holds(uint64_t address) const { return address - start < end - start && address != 0; }
  bool Holds(const AddressRange& other) const { return other.start >= start && other.end <= end; }
  // How many pages it lies in, in whole or in part.
  uint64_t Pages(int page_shift) const {
    return ((end - 1) >> page_shift) - (start >> page_shift) + 1;
  }
};

// A perf_mem_data_src in words, such as "load L3 hit tlb-miss". Empty if it says nothing.
std::string DescribeDataSource(uint64_t data_source);

}  // namespace tracerd::inline analysis
