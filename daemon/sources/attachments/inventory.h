// Every BPF attachment that a caller may see.
#pragma once

#include <memory>

#include "daemon/source/target.h"
#include "daemon/sources/attachments/attachment_names.h"
#include "daemon/sources/attachments/fd_finder.h"

namespace tracerd::sources::attachments {

// One listing. It includes every attachment that existed from the listing's start to its end.
struct Inventory {
  // Each once, by program. A program with no attachment found has one of kind kUnattached.
  std::vector<Attachment> attachments;
  // What BPF_TASK_FD_QUERY answered, by pid and fd.
  std::vector<Attachment> fds;
  // Why the listing may be partial or inexact.
  std::vector<v1::Note> notes;
};

struct InventoryOptions {
  // How fds are found: "auto", "iterator" or "proc".
  std::string method = "auto";
  // If set, only what its processes hold.
  const Target* target = nullptr;
  // Name the functions of uprobes, which starts the helper process.
  bool user_functions = true;
};

// Lists attachments repeatedly, reusing its iterator and cached names. `caller` and the target must
// outlive it.
class AttachmentLister {
 public:
  static StatusOr<std::unique_ptr<AttachmentLister>> Create(const Caller& caller,
                                                            InventoryOptions options);

  StatusOr<Inventory> List();
  // "iterator" or "proc".
  std::string_view method() const { return iterator_ ? "iterator" : "proc"; }

 private:
  AttachmentLister(const Caller& caller, InventoryOptions options)
      : caller_(caller), options_(std::move(options)), namer_(caller, options_.user_functions) {}

  const Caller& caller_;
  const InventoryOptions options_;
  std::optional<FdIterator> iterator_;
  AttachmentNamer namer_;
};

// One listing, from any thread.
StatusOr<Inventory> ListAttachments(const Caller& caller, InventoryOptions options = {});

// Calls ReadPrograms while no listing is running. A listing would report the fds that ReadPrograms
// opens as programs held by the daemon.
StatusOr<LoadedPrograms> ReadProgramsBetweenListings();

}  // namespace tracerd::sources::attachments
