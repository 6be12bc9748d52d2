// The pages of the kernel's ring buffer, as trace_pipe_raw gives them on a 64-bit kernel. See
// events/header_page, events/header_event and kernel/trace/ring_buffer.c.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/tracefmt/raw_record.h"

namespace tracerd::inline tracefmt {

struct PageSummary {
  // Records were overwritten just before this page's first.
  bool follows_loss = false;
  // How many, if the page had room to say.
  std::optional<uint64_t> lost_records;
  // The page ended inside a record, which is left out.
  bool damaged = false;
};

// Appends the page's records, which point into it.
PageSummary ReadPage(std::string_view page, std::vector<RawRecord>& records);

}  // namespace tracerd::inline tracefmt
