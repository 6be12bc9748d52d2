// Turns raw records, from tracefs or from perf, into rows. Each format is compiled once into a
// plan; a record then costs no allocation and no look-up by name.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "daemon/kernel/bpf/kernel_btf.h"
#include "daemon/stacks/kernel_namer.h"
#include "daemon/tasks/task_table.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/event_schema.h"

namespace tracerd::inline kernel_events {

struct DecoderOptions {
  // Whether rows have these fields.
  bool stack = false;
  bool user_stack = false;
  // Gives the text of printk_formats. Leave it unset for a caller who may not see into the
  // kernel: then no kernel symbol or string is sent.
  std::function<std::string()> read_kernel_strings;
};

// The fields of a row that the raw record does not hold.
struct EventContext {
  uint64_t time_ns;
  uint32_t cpu;
  uint32_t tid;
  const Task& task;
  // Ids in the builder.
  uint32_t stack = 0;
  uint32_t user_stack = 0;
};

class EventDecoder {
 public:
  using PlanId = uint32_t;

  EventDecoder(BatchBuilder& builder, DecoderOptions options)
      : builder_(builder), options_(std::move(options)) {}

  // `name` is the schema's, such as "sched:sched_switch". Ids count up from 0. `target_side`,
  // unless empty, is the schema's kTargetSideProperty.
  PlanId AddEvent(std::string_view name, const EventFormat& format,
                  std::string_view target_side = {});
  // Call after the last AddEvent. Frees what only AddEvent needs, and loads kernel symbols and
  // strings so that Decode does not stall.
  void Prepare();

  // Adds one row. A record that is too short for its format reads as if zeros followed.
  void Decode(PlanId plan, const EventContext& context, std::string_view record);
  // The id of a kernel stack: `depth` return addresses, leaf first, that need not be aligned.
  uint32_t AddKernelStack(const char* addresses, size_t depth);

 private:
  struct Step {
    enum Kind : uint8_t { kWord, kSigned32, kUnsigned32, kSmall, kName, kBytes, kSymbol, kString };
    Kind kind;
    uint32_t offset;
    // Its index in the plan's `fields`.
    uint32_t field;
  };
  struct Plan {
    BatchBuilder::TableId table;
    uint32_t fixed_size;
    std::vector<Step> steps;
    std::vector<EventField> fields;
  };
  // A task's name as a record holds it: 16 bytes, whatever follows the NUL.
  struct CachedName {
    std::array<uint64_t, 2> bytes{};
    uint32_t id = 0;
  };

  void AddConstants(const PrintUsage& usage, v1::Schema& schema);
  void ForgetOldSegment();
  uint32_t NameId(const char* bytes);
  void DefineAddress(Step::Kind kind, uint64_t address);

  BatchBuilder& builder_;
  const DecoderOptions options_;
  std::vector<Plan> plans_;
  std::optional<std::unique_ptr<KernelBtf>> btf_;
  bool needs_symbols_ = false;
  bool needs_strings_ = false;
  KernelNamer namer_;
  absl::flat_hash_map<uint64_t, std::string> kernel_strings_;
  std::string padded_;
  std::vector<uint32_t> frames_;

  // Caches of what has already been defined in the builder's current segment.
  uint64_t segment_ = 0;
  std::array<CachedName, 64> names_{};
  absl::flat_hash_set<uint64_t> addresses_;
  StringMap<uint32_t> stacks_;
};

}  // namespace tracerd::inline kernel_events
