#include "daemon/sources/attachments/inventory.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include <mutex>

#include "daemon/host/proc.h"
#include "daemon/policy/access.h"
#include "daemon/policy/permissions.h"
#include "daemon/sources/attachments/fd_query.h"
#include "daemon/sources/attachments/fixed_attachments.h"
#include "daemon/sources/attachments/perf_fds.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::attachments {
namespace {

// A listing opens links and programs by id. Another at the same time would see those fds.
std::mutex listing_mutex;

// The state of one listing, filled in by its steps in order.
class Listing {
 public:
  Listing(const Caller& caller, const Target* target, FdIterator* iterator)
      : caller_(caller),
        target_(target && target->kind != Target::kNone && target->kind != Target::kHost ? target
                                                                                         : nullptr),
        iterator_(iterator) {}

  // An object created between listing the ids and finding the fds would seem to have no owner, so
  // it is left for the next listing.
  Status Gather() {
    const std::lock_guard lock(listing_mutex);
    ASSIGN_OR_RETURN(old_links_, ListLinkIds());
    ASSIGN_OR_RETURN(old_programs_, ListProgramIds());
    RETURN_IF_ERROR(ReadFds());
    ASSIGN_OR_RETURN(links_, ReadLinks());
    ASSIGN_OR_RETURN(programs_, ReadPrograms());
    for (auto& [id, link] : links_) {
      link.attachment.holders = std::move(link_holders_[id]);
      FillProgram(link.attachment);
    }
    events_ = MergeSharedEvents(std::move(events_));
    RETURN_IF_ERROR(FindFilesOfUnheldLinks());
    events_ = PairWithLinks(std::move(events_), link_files_, links_, guessed_);
    // An event whose link was closed a moment ago would pass for one attached by ioctl.
    std::erase_if(events_, [](const ProgrammedEvent& event) {
      const auto now = QueryFd(event.fd);
      return !now || now->program.id != event.attachment.program.id;
    });
    if (PermissionsOf(caller_).see_other_tasks && !programs_.empty()) pins_ = FindPins();
    return OkStatus();
  }

  Inventory Assemble(AttachmentNamer& namer) {
    std::vector<Link> all;
    std::set<uint32_t> attached;
    if (is_whole()) {
      for (Attachment& fixed : FindFixedAttachments(programs_, links_)) all.push_back({fixed});
    }
    for (auto& [id, link] : links_) {
      attached.insert(link.attachment.program.id);
      link.attachment.pins = pins_.links[id];
      if (old_links_.contains(id)) all.push_back(std::move(link));
    }
    for (ProgrammedEvent& event : events_) {
      event.attachment.via = "ioctl";
      all.push_back({std::move(event.attachment)});
    }
    for (const Link& link : all) attached.insert(link.attachment.program.id);
    for (const auto& [id, loaded] : programs_) {
      if (attached.contains(id) || !old_programs_.contains(id)) continue;
      all.push_back({{.point = {std::string(kUnattached)},
                      .program = loaded.program,
                      .holders = program_holders_[id],
                      .pins = pins_.programs[id]}});
    }

    Inventory inventory;
    for (Link& link : all) {
      Attachment& attachment = link.attachment;
      if (!is_whole() && attachment.holders.empty()) continue;
      if (!FillProgram(attachment) || !FillOwner(attachment)) continue;
      namer.Name(link, programs_);
      MarkUnavailable(attachment);
      inventory.attachments.push_back(std::move(attachment));
    }
    std::stable_sort(inventory.attachments.begin(), inventory.attachments.end(),
                     [](const auto& a, const auto& b) { return a.program.id < b.program.id; });
    for (Attachment& fd : answers_) {
      if (!PermissionsOf(caller_).see_kernel_addresses) fd.point.address = 0;
      if (Recheck(fd.holders.front().pid)) inventory.fds.push_back(std::move(fd));
    }
    AddNotes(inventory.notes);
    return inventory;
  }

 private:
  bool is_whole() const { return PermissionsOf(caller_).see_other_tasks && !target_; }

  bool InTarget(pid_t pid) const {
    if (!target_) return true;
    if (target_->kind == Target::kCgroup) {
      return target_->cgroup_path == "/" ||
             (ReadCgroup(pid) + "/").starts_with(target_->cgroup_path + "/");
    }
    return std::any_of(target_->ids.begin(), target_->ids.end(), [&](pid_t id) {
      return id == pid || (target_->kind == Target::kThreads &&
                           ReadTaskStatus(id).value_or(TaskStatus()).pid == pid);
    });
  }

  bool Wanted(pid_t pid) {
    const auto [entry, is_new] = wanted_.try_emplace(pid);
    if (is_new) entry->second = InTarget(pid) && MayTrace(caller_, pid).ok();
    return entry->second;
  }

  // Checks access again after reading, since the pid may have gone to another user, or run a
  // set-uid program.
  bool Recheck(pid_t pid) {
    const auto [entry, is_new] = rechecked_.try_emplace(pid);
    if (is_new) entry->second = MayTrace(caller_, pid).ok();
    return entry->second;
  }

  Status ReadFds() {
    ASSIGN_OR_RETURN(
        const FoundFds fds,
        iterator_ ? iterator_->Find() : FindFdsInProc([this](pid_t pid) { return Wanted(pid); }));
    for (const fd_finder_record& fd : fds) {
      if (!Wanted(static_cast<pid_t>(fd.pid))) continue;
      const auto answer = fd.kind == FD_FINDER_PROGRAM ? std::nullopt : QueryFd(fd);
      if (answer && answer->program.id != 0) answers_.push_back(*answer);
      if (fd.kind == FD_FINDER_PERF_EVENT) {
        // The fd may have been closed and opened again as a raw tracepoint's link.
        if (answer && answer->point.kind != "raw_tracepoint") events_.push_back({*answer, fd});
        continue;
      }
      const std::string info = ReadFdInfo(static_cast<pid_t>(fd.tid), fd.fd);
      if (const uint32_t link = FdInfoId(info, "link_id")) {
        link_holders_[link].push_back({fd.pid, fd.fd});
        if (fd.perf_file != 0) link_files_[link] = fd.perf_file;
      } else {
        program_holders_[FdInfoId(info, "prog_id")].push_back({fd.pid, fd.fd});
      }
    }
    return OkStatus();
  }

  // The iterator sees a link only through an fd. So if a pinned link may have attached some event,
  // the daemon opens the link and walks again.
  Status FindFilesOfUnheldLinks() {
    constexpr size_t kMaxHeld = 64;
    if (!iterator_) return OkStatus();
    std::set<uint64_t> linked_files;
    for (const auto& [id, file] : link_files_) linked_files.insert(file);
    std::set<uint32_t> doubtful;
    for (const ProgrammedEvent& event : events_) {
      if (!linked_files.contains(event.fd.perf_file)) doubtful.insert(event.attachment.program.id);
    }
    std::map<uint32_t, std::pair<uint32_t, Fd>> held;
    for (const auto& [id, link] : links_) {
      const BpfProgram& program = link.attachment.program;
      if (!link.to_perf_event || link_files_.contains(id) || held.size() == kMaxHeld) continue;
      if (!doubtful.contains(program.type == "perf_event" ? 0 : program.id)) continue;
      Fd fd(bpf_link_get_fd_by_id(id));
      const int number = fd.get();
      if (fd.valid()) held[number] = {id, std::move(fd)};
    }
    if (held.empty()) return OkStatus();
    ASSIGN_OR_RETURN(const FoundFds fds, iterator_->Find());
    for (const fd_finder_record& fd : fds) {
      const auto link = held.find(fd.fd);
      if (pid_t(fd.pid) != getpid() || link == held.end()) continue;
      link_files_[link->second.first] = fd.perf_file;
    }
    return OkStatus();
  }

  // False if its program has gone, or is the iterator's.
  bool FillProgram(Attachment& attachment) const {
    const auto loaded = programs_.find(attachment.program.id);
    if (loaded != programs_.end()) attachment.program = loaded->second.program;
    return loaded != programs_.end() || attachment.program.id == 0;
  }

  // False if it had holders, all have ended, and no pin keeps it.
  bool FillOwner(Attachment& attachment) {
    auto& holders = attachment.holders;
    if (holders.empty()) return true;
    while (!holders.empty()) {
      const auto pid = static_cast<pid_t>(holders.front().pid);
      attachment.cgroup = ReadCgroup(pid);
      const auto comm = ReadComm(pid);
      if (comm.ok() && MayTrace(caller_, pid).ok()) {
        attachment.comm = *comm;
        return true;
      }
      holders.erase(holders.begin());
    }
    attachment.cgroup.clear();
    return is_whole() && !attachment.pins.empty();
  }

  void MarkUnavailable(Attachment& attachment) const {
    AttachPoint& point = attachment.point;
    auto& unavailable = attachment.unavailable;
    if (!PermissionsOf(caller_).see_kernel_addresses && std::exchange(point.address, 0) != 0) {
      unavailable.emplace_back("address");
    }
    if (point.kind == kUnattached) return;
    if (point.target.empty() && point.address == 0) unavailable.emplace_back("target");
    if (attachment.program.id == 0 && point.kind != "struct_ops")
      unavailable.emplace_back("program");
    if (attachment.via == "link" && attachment.holders.empty() && attachment.pins.empty()) {
      unavailable.emplace_back("owner");
    }
  }

  void AddNotes(std::vector<v1::Note>& notes) const {
    if (!PermissionsOf(caller_).see_other_tasks) {
      notes.push_back(
          MakeNote("partial_list", "scope own lists only what your own processes hold"));
    } else if (!InFirstPidNamespace()) {
      notes.push_back(MakeNote("partial_list",
                               "the daemon is in a pid namespace: outside it, it sees no owners "
                               "and no attachments made by ioctl"));
    }
    if (guessed_) {
      notes.push_back(MakeNote("links_guessed",
                               "this kernel does not say which event a perf link is for, so links "
                               "were matched to events by program and process"));
    }
  }

  const Caller& caller_;
  const Target* const target_;
  FdIterator* const iterator_;
  std::map<pid_t, bool> wanted_;
  std::map<pid_t, bool> rechecked_;

  std::set<uint32_t> old_links_;
  std::set<uint32_t> old_programs_;
  std::vector<Attachment> answers_;
  std::vector<ProgrammedEvent> events_;
  std::map<uint32_t, std::vector<HeldFd>> link_holders_;
  std::map<uint32_t, std::vector<HeldFd>> program_holders_;
  std::map<uint32_t, uint64_t> link_files_;
  std::map<uint32_t, Link> links_;
  LoadedPrograms programs_;
  Pins pins_;
  bool guessed_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<AttachmentLister>> AttachmentLister::Create(const Caller& caller,
                                                                     InventoryOptions options) {
  const std::string method = options.method.empty() ? "auto" : options.method;
  if (method != "auto" && method != "iterator" && method != "proc") {
    return Invalid("the method '{:.80}' is not auto, iterator or proc", Printable(method));
  }
  std::unique_ptr<AttachmentLister> lister(new AttachmentLister(caller, std::move(options)));
  if (method == "proc") return lister;
  auto iterator = FdIterator::Load();
  if (!iterator.ok() && method == "iterator") return iterator.status();
  if (iterator.ok()) lister->iterator_ = *std::move(iterator);
  return lister;
}

StatusOr<Inventory> AttachmentLister::List() {
  Listing listing(caller_, options_.target, iterator_ ? &*iterator_ : nullptr);
  RETURN_IF_ERROR(listing.Gather());
  Inventory inventory = listing.Assemble(namer_);
  namer_.Rest();
  return inventory;
}

StatusOr<Inventory> ListAttachments(const Caller& caller, InventoryOptions options) {
  ASSIGN_OR_RETURN(const auto lister, AttachmentLister::Create(caller, std::move(options)));
  return lister->List();
}

StatusOr<LoadedPrograms> ReadProgramsBetweenListings() {
  const std::lock_guard lock(listing_mutex);
  return ReadPrograms();
}

}  // namespace tracerd::sources::attachments
