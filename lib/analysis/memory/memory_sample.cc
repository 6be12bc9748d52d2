#include "lib/analysis/memory/memory_sample.h"

#include <linux/perf_event.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/spec/event_list.h"

namespace tracerd::inline analysis {
namespace {

std::string_view LevelName(const perf_mem_data_src& source) {
  // By PERF_MEM_LVLNUM_, of which Debian 12's header lacks the newest.
  constexpr std::string_view kByNumber[] = {"",    "L1",  "L2",       "L3",  "L4", "L2-MHB",
                                            "MSC", "",    "uncached", "CXL", "IO", "cache",
                                            "LFB", "RAM", "PMEM",     ""};
  if (!kByNumber[source.mem_lvl_num].empty()) return kByNumber[source.mem_lvl_num];
  constexpr std::pair<uint64_t, std::string_view> kByBit[] = {
      {PERF_MEM_LVL_L1, "L1"},
      {PERF_MEM_LVL_LFB, "LFB"},
      {PERF_MEM_LVL_L2, "L2"},
      {PERF_MEM_LVL_L3, "L3"},
      {PERF_MEM_LVL_LOC_RAM | PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, "RAM"},
      {PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, "cache"},
      {PERF_MEM_LVL_IO, "IO"},
      {PERF_MEM_LVL_UNC, "uncached"}};
  for (const auto& [bits, name] : kByBit) {
    if (source.mem_lvl & bits) return name;
  }
  return "";
}

}  // namespace

v1::Schema MakeMemorySchema(std::string_view event) {
  return MakeTaskSchema(kMemorySampleType, event,
                        {{"address", v1::Field::ADDRESS},
                         {"physical_address", v1::Field::ADDRESS},
                         {"weight"},
                         {"data_source"},
                         {"node", v1::Field::SIGNED},
                         {"frame", v1::Field::FRAME},
                         {"mapping", v1::Field::STRING},
                         {"mapping_start", v1::Field::ADDRESS},
                         {"mapping_end", v1::Field::ADDRESS}});
}

MemoryFields::MemoryFields(const RowSchema& schema)
    : cpu(schema.Field("cpu")),
      pid(schema.Field("pid")),
      tid(schema.Field("tid")),
      comm(schema.Field("comm")),
      address(schema.Field("address")),
      physical_address(schema.Field("physical_address")),
      weight(schema.Field("weight")),
      data_source(schema.Field("data_source")),
      node(schema.Field("node")),
      frame(schema.Field("frame")),
      mapping(schema.Field("mapping")),
      mapping_start(schema.Field("mapping_start")),
      mapping_end(schema.Field("mapping_end")) {}

const MemoryFields& MemoryFields::Of(const Rows& rows) {
  return rows.schema.State<MemoryFields>(&kMemorySampleType, rows.schema);
}

StatusOr<AddressRange> AddressRange::Parse(std::string_view text) {
  const size_t split = text.find_first_of("+-");
  const std::string_view first = text.substr(0, split);
  const std::string_view second = split != text.npos ? text.substr(split + 1) : "";
  std::optional<uint64_t> start;
  std::optional<uint64_t> end;
  if (split != text.npos && text[split] == '-') {
    start = ParseInteger<uint64_t>(first, 16);
    end = ParseInteger<uint64_t>(second, 16);
  } else if ((start = ParseEventNumber(first))) {
    std::optional<uint64_t> length = ParseEventNumber(second);
    if (const StatusOr<uint64_t> size = ParseSize(second); !length && size.ok()) length = *size;
    if (length && *length > UINT64_MAX - *start) {
      return Invalid("'{}' runs past the end of the address space", Printable(text));
    }
    if (length) end = *start + *length;
  }
  if (!start || !end) {
    return Invalid("'{}' is not START+LENGTH, such as 0x7f0000000000+4G", Printable(text));
  }
  if (*end <= *start) return Invalid("'{}' is empty", Printable(text));
  return AddressRange{*start, *end};
}

std::string AddressRange::ToText() const {
  return fmt::format("{:#x}+{}", start, ExactSize(length()));
}

std::string DescribeDataSource(uint64_t data_source) {
  const perf_mem_data_src source{.val = data_source};
  std::string text;
  const auto add_if = [&text](bool condition, std::string_view word) {
    if (!condition) return;
    if (!text.empty()) text += ' ';
    text += word;
  };
  add_if(source.mem_op & PERF_MEM_OP_LOAD, "load");
  add_if(source.mem_op & PERF_MEM_OP_STORE, "store");
  add_if(source.mem_op & PERF_MEM_OP_PFETCH, "prefetch");
  add_if(source.mem_op & PERF_MEM_OP_EXEC, "execute");
  constexpr uint64_t kRemoteLevels =
      PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 | PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2;
  if (const std::string_view level = LevelName(source); !level.empty()) {
    add_if(source.mem_remote || (source.mem_lvl & kRemoteLevels), "remote");
    add_if(true, level);
    add_if(source.mem_lvl & PERF_MEM_LVL_HIT, "hit");
    add_if(source.mem_lvl & PERF_MEM_LVL_MISS, "miss");
  }
  add_if(source.mem_snoop & PERF_MEM_SNOOP_HITM, "snoop-hitm");
  add_if(source.mem_dtlb & PERF_MEM_TLB_MISS, "tlb-miss");
  add_if(source.mem_lock & PERF_MEM_LOCK_LOCKED, "locked");
  return text;
}

}  // namespace tracerd::inline analysis
