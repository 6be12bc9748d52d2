// A BPF attachment, and its form as a row.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/stream/batch_builder.h"
#include "lib/stream/segment.h"

namespace tracerd::inline analysis {

inline constexpr std::string_view kAttachmentRow = "attachment";
// One for each fd that answers BPF_TASK_FD_QUERY, which is what `bpftool perf` lists.
inline constexpr std::string_view kAttachmentFdRow = "attachment_fd";
inline constexpr std::string_view kProgramStatsRow = "program_stats";

// The kind of a loaded program for which no attachment was found.
inline constexpr std::string_view kUnattached = "unattached";

struct BpfProgram {
  // 0 if the kernel does not say which program it is.
  uint32_t id = 0;
  std::string name;
  std::string type;
  std::string tag;
  uint32_t uid = 0;
  // Since the Unix epoch.
  uint64_t loaded_ns = 0;
};

struct HeldFd {
  uint32_t pid = 0;
  uint32_t fd = 0;

  auto operator<=>(const HeldFd&) const = default;
};

// Where a program runs.
struct AttachPoint {
  // Such as "kprobe", "fentry" or "cgroup".
  std::string kind;
  // A kernel function, tracepoint, file, cgroup or network interface.
  std::string target;
  uint64_t offset = 0;
  // For a kprobe that was placed by address.
  uint64_t address = 0;

  auto operator<=>(const AttachPoint&) const = default;
};

struct Attachment {
  // "attach" or "detach" while watching; empty in a listing.
  std::string change;
  AttachPoint point;
  // "link", "ioctl", "prog_attach" or "netlink"; empty for an unattached program.
  std::string via;
  // The kernel's attach type, where the kind has several: such as "cgroup_inet_ingress".
  std::string hook;
  // How many places a multi-link is attached at.
  uint64_t sites = 0;
  // The functions at a uprobe's offset, a kprobe's address, or a multi-link's first sites.
  std::vector<std::string> functions;
  BpfProgram program;
  uint32_t link_id = 0;
  // The first is the owner.
  std::vector<HeldFd> holders;
  std::string comm;
  std::string cgroup;
  std::vector<std::string> pins;
  // What the kernel, or the caller's scope, would not reveal: such as "target" or "owner".
  std::vector<std::string> unavailable;
};

v1::Schema MakeAttachmentSchema();
void AddAttachmentRow(BatchBuilder& builder, BatchBuilder::TableId table, uint64_t time_ns,
                      const Attachment& attachment);
Attachment ReadAttachmentRow(const Rows& rows, size_t row);

// Those of kAttachmentFdRow have only a point, a program's id and one holder.
v1::Schema MakeAttachmentFdSchema();
void AddAttachmentFdRow(BatchBuilder& builder, BatchBuilder::TableId table, uint64_t time_ns,
                        const Attachment& attachment);

}  // namespace tracerd::inline analysis
