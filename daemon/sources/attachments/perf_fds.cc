#include "daemon/sources/attachments/perf_fds.h"

#include "daemon/sources/attachments/fd_query.h"

namespace tracerd::sources::attachments {
namespace {

std::strong_ordering Compare(const ProgrammedEvent& a, const ProgrammedEvent& b) {
  const auto order = std::tie(a.attachment.program.id, a.attachment.point, a.fd.perf_file) <=>
                     std::tie(b.attachment.program.id, b.attachment.point, b.fd.perf_file);
  if (order != 0 || a.fd.perf_file != 0) return order;
  return CompareFiles(a.fd, b.fd).value_or(std::strong_ordering::less);
}

bool HasHolder(const Attachment& attachment, uint32_t pid) {
  return std::any_of(attachment.holders.begin(), attachment.holders.end(),
                     [pid](const HeldFd& held) { return held.pid == pid; });
}

// The perf fd goes first, as it is the one that other tools name.
void Absorb(const ProgrammedEvent& event, Attachment& link) {
  if (event.attachment.program.id != 0) link.point = event.attachment.point;
  link.holders.insert(link.holders.begin(), event.attachment.holders.begin(),
                      event.attachment.holders.end());
}

// How well an event fits a link whose file is not known: 0 is not at all.
int Fit(const ProgrammedEvent& event, const Attachment& link) {
  const Attachment& seen = event.attachment;
  const bool same_process = HasHolder(link, event.fd.pid);
  // Libraries open the event and then the link, so their fds are usually neighbours.
  const bool follows = std::find(link.holders.begin(), link.holders.end(),
                                 HeldFd{event.fd.pid, event.fd.fd + 1}) != link.holders.end();
  const bool may_be_same = link.point.kind == "perf_event" &&
                           (seen.program.id == 0 || link.point.target.empty()) && same_process;
  if (seen.program.id != 0 && seen.program.id != link.program.id) return 0;
  if (seen.program.id == 0 && link.program.type != "perf_event") return 0;
  if (!may_be_same && (seen.program.id == 0 || seen.point != link.point)) return 0;
  return 1 + same_process + follows;
}

}  // namespace

std::vector<ProgrammedEvent> MergeSharedEvents(std::vector<ProgrammedEvent> events) {
  // A hand-written binary search: kcmp's order can change meanwhile, which is undefined behaviour
  // in std::sort.
  std::vector<size_t> sorted;
  std::vector<ProgrammedEvent> merged;
  for (ProgrammedEvent& event : events) {
    size_t low = 0;
    size_t high = sorted.size();
    ProgrammedEvent* same = nullptr;
    while (low < high && !same) {
      const size_t middle = (low + high) / 2;
      const auto order = Compare(merged[sorted[middle]], event);
      if (order == 0) same = &merged[sorted[middle]];
      order < 0 ? low = middle + 1 : high = middle;
    }
    if (same) {
      same->attachment.holders.push_back(event.attachment.holders.front());
    } else {
      sorted.insert(sorted.begin() + low, merged.size());
      merged.push_back(std::move(event));
    }
  }
  return merged;
}

std::vector<ProgrammedEvent> PairWithLinks(std::vector<ProgrammedEvent> events,
                                           const std::map<uint32_t, uint64_t>& link_files,
                                           std::map<uint32_t, Link>& links, bool& guessed) {
  std::map<uint64_t, Attachment*> by_file;
  std::vector<Attachment*> unknown;
  for (auto& [id, link] : links) {
    if (!link.to_perf_event) continue;
    const auto file = link_files.find(id);
    if (file == link_files.end()) {
      unknown.push_back(&link.attachment);
    } else {
      by_file[file->second] = &link.attachment;
    }
  }
  std::erase_if(events, [&](const ProgrammedEvent& event) {
    const auto link = by_file.find(event.fd.perf_file);
    if (link != by_file.end()) Absorb(event, *link->second);
    return link != by_file.end();
  });

  constexpr int kBestFit = 3;
  for (int wanted = kBestFit; wanted > 0; --wanted) {
    std::erase_if(events, [&](const ProgrammedEvent& event) {
      const auto link = std::find_if(unknown.begin(), unknown.end(), [&](const Attachment* one) {
        return Fit(event, *one) >= wanted;
      });
      if (link == unknown.end()) return false;
      guessed |= (*link)->point.target.empty() && (*link)->point.address == 0;
      Absorb(event, **link);
      unknown.erase(link);
      return true;
    });
  }
  return events;
}

}  // namespace tracerd::sources::attachments
