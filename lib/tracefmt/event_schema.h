// The schema of an event's rows, and the kernel's constant texts that they may point to.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "lib/stream/schema.h"
#include "lib/tracefmt/print_usage.h"

namespace tracerd::inline tracefmt {

// A field as a schema and `describe` give it.
v1::Field DescribeField(const EventField& field, const FieldUsage& usage);

// After a task's fields come flags, preempt_count, the stacks that are asked for, and the event's
// own fields.
v1::Schema MakeEventSchema(std::string_view name, const EventFormat& format,
                           const PrintUsage& usage, bool stack, bool user_stack);

// Lines of `0xADDRESS : "text"`.
absl::flat_hash_map<uint64_t, std::string> ParsePrintkFormats(std::string_view text);

}  // namespace tracerd::inline tracefmt
