// BPF attachments as the rows of a result, and as `bpftool perf` prints them.
#pragma once

#include <span>

#include "lib/analysis/attachment.h"
#include "lib/formats/result_writer.h"

namespace tracerd::inline reports::inline attachments {

struct AttachmentLine {
  const StreamInfo* stream = nullptr;
  uint64_t time_ns = 0;
  Attachment attachment;
};

ResultShape AttachmentShape();
void AddAttachmentRow(const AttachmentLine& line, ResultWriter& result);
// One line for an attach or a detach.
void WriteAttachmentChangeText(const AttachmentLine& line, Output& out);

// These take the rows of kAttachmentFdRow.
void WriteBpftoolText(std::span<const AttachmentLine> fds, Output& out);
void WriteBpftoolJson(std::span<const AttachmentLine> fds, Output& out);

}  // namespace tracerd::inline reports::inline attachments
