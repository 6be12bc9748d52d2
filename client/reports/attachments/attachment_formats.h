// BPF attachments as text, JSON Lines and CSV, and as `bpftool perf` prints them.
#pragma once

#include <span>

#include "lib/analysis/attachment.h"
#include "lib/base/output.h"

namespace tracerd::inline reports::inline attachments {

struct AttachmentLine {
  const StreamInfo* stream = nullptr;
  uint64_t time_ns = 0;
  Attachment attachment;
};

// A table.
void WriteAttachmentsText(std::span<const AttachmentLine> lines, Output& out);
// One line for an attach or a detach.
void WriteAttachmentChangeText(const AttachmentLine& line, Output& out);

void WriteAttachmentJson(const AttachmentLine& line, Output& out);

void WriteAttachmentCsvHeader(Output& out);
void WriteAttachmentCsv(const AttachmentLine& line, Output& out);

// These take the rows of kAttachmentFdRow.
void WriteBpftoolText(std::span<const AttachmentLine> fds, Output& out);
void WriteBpftoolJson(std::span<const AttachmentLine> fds, Output& out);

}  // namespace tracerd::inline reports::inline attachments
