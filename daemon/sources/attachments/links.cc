#include "daemon/sources/attachments/links.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/limits.h>
#include <net/if.h>

#include "daemon/host/kernel_files.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/sources/attachments/fd_query.h"
#include "lib/base/fd.h"
#include "lib/perf/generic_events.h"

namespace tracerd::sources::attachments {
namespace {

constexpr size_t kMaxNamedSites = 256;

// enum bpf_link_type and struct bpf_link_info as of 6.8. Debian 12's headers stop at 6.1, and a
// kernel leaves at zero whatever it does not know.
enum LinkType : uint32_t {
  kRawTracepoint = 1,
  kTracing,
  kCgroup,
  kIterator,
  kNetns,
  kXdp,
  kPerfEvent,
  kKprobeMulti,
  kStructOps,
  kNetfilter,
  kTcx,
  kUprobeMulti,
  kNetkit,
};

struct NameBuffer {
  uint64_t bytes;
  uint32_t size;
  // Only for a probe.
  uint32_t offset;
};

struct LinkInfo {
  uint32_t type;
  uint32_t id;
  uint32_t program;
  union {
    uint64_t zeros[6];
    NameBuffer name;
    struct {
      uint32_t attach_type, object, type;
    } tracing;
    struct {
      uint64_t id;
      uint32_t attach_type;
    } cgroup;
    // An interface's index, a network namespace's inode or a map's id.
    struct {
      uint32_t id, attach_type;
    } object;
    struct {
      uint32_t family, hook;
    } netfilter;
    struct {
      uint64_t addresses;
      uint32_t count, flags;
    } kprobes;
    struct {
      uint64_t path, offsets, counters, cookies;
      uint32_t path_size, count, flags;
    } uprobes;
    struct {
      uint32_t type;
      union {
        struct {
          NameBuffer name;
          uint64_t address;
        } probe;
        struct {
          uint64_t config;
          uint32_t type;
        } event;
      };
    } perf;
  };
};
static_assert(sizeof(LinkInfo) == 64);

bool GetInfo(int fd, LinkInfo& info) {
  // ENOSPC only says that a name or a list was cut.
  return ReadBpfInfo(fd, info) || errno == ENOSPC;
}

uint64_t Pointer(void* buffer) { return reinterpret_cast<uintptr_t>(buffer); }

std::string ReadName(int fd) {
  char name[PATH_MAX] = "";
  LinkInfo info{};
  info.name = {Pointer(name), sizeof(name)};
  GetInfo(fd, info);
  return name;
}

std::string TracingKind(uint32_t attach_type) {
  if (attach_type == BPF_TRACE_FENTRY) return "fentry";
  if (attach_type == BPF_TRACE_FEXIT) return "fexit";
  if (attach_type == BPF_MODIFY_RETURN) return "fmod_ret";
  return attach_type == BPF_LSM_MAC || attach_type == BPF_LSM_CGROUP ? "lsm" : "tracing";
}

std::string EventName(uint32_t type, uint64_t config) {
  for (const GenericEvent& event : GenericEvents()) {
    if (event.type == type && event.config == config) return event.name;
  }
  return fmt::format("type={},config={:#x}", type, config);
}

// An index means nothing outside its network namespace, which the kernel does not give.
std::string InterfaceName(uint32_t index) {
  char name[IF_NAMESIZE];
  if (index == 0) return "";
  return if_indextoname(index, name) ? name : fmt::format("ifindex {}", index);
}

void DescribePerfLink(int fd, const LinkInfo& first, AttachPoint& point) {
  constexpr std::string_view kKinds[] = {"",       "uprobe",    "uretprobe",
                                         "kprobe", "kretprobe", "tracepoint"};
  constexpr uint32_t kSamplingEvent = 6;
  point.kind = "perf_event";
  if (first.perf.type == kSamplingEvent) {
    point.target = EventName(first.perf.event.type, first.perf.event.config);
  }
  if (first.perf.type == 0 || first.perf.type >= std::size(kKinds)) return;

  char name[PATH_MAX] = "";
  LinkInfo info{};
  info.perf.probe.name = {Pointer(name), sizeof(name)};
  if (!GetInfo(fd, info) || info.perf.type >= std::size(kKinds)) return;
  point = {std::string(kKinds[info.perf.type]), name};
  if (point.kind != "tracepoint") point.offset = info.perf.probe.name.offset;
  if (point.kind.starts_with('k') && point.target.empty()) point.address = info.perf.probe.address;
}

void DescribeMultiLink(int fd, const LinkInfo& first, Link& link) {
  constexpr uint32_t kReturnFlag = 1;
  const bool in_kernel = first.type == kKprobeMulti;
  const uint32_t count = in_kernel ? first.kprobes.count : first.uprobes.count;
  const uint32_t flags = in_kernel ? first.kprobes.flags : first.uprobes.flags;
  Attachment& attachment = link.attachment;
  attachment.point.kind =
      fmt::format("{}{}probe_multi", in_kernel ? 'k' : 'u', flags & kReturnFlag ? "ret" : "");
  attachment.sites = count;
  if (count == 0) return;

  link.sites.resize(std::min<size_t>(count, kMaxNamedSites));
  const auto room = static_cast<uint32_t>(link.sites.size());
  char path[PATH_MAX] = "";
  LinkInfo info{};
  if (in_kernel) {
    info.kprobes = {Pointer(link.sites.data()), room};
  } else {
    info.uprobes = {Pointer(path), Pointer(link.sites.data()), 0, 0, sizeof(path), room};
  }
  if (!GetInfo(fd, info)) link.sites.clear();
  attachment.point.target = path;
}

Link Describe(int fd, uint32_t id) {
  const std::string text = ReadFdInfo(0, fd);
  Link link{.attachment = {.point = {std::string(ValueOfKey(text, "link_type"))},
                           .via = "link",
                           .program = {FdInfoId(text, "prog_id")},
                           .link_id = id}};
  Attachment& attachment = link.attachment;
  AttachPoint& point = attachment.point;
  link.to_perf_event = point.kind == "perf";
  if (link.to_perf_event) point.kind = "perf_event";
  LinkInfo info{};
  if (!GetInfo(fd, info)) return link;

  switch (info.type) {
    case kRawTracepoint:
    case kIterator:
      point.target = ReadName(fd);
      break;
    case kTracing:
      point.kind = TracingKind(info.tracing.attach_type);
      link.target_object = info.tracing.object;
      link.target_type = info.tracing.type;
      break;
    case kCgroup:
      link.cgroup_id = info.cgroup.id;
      attachment.hook = AttachTypeName(info.cgroup.attach_type);
      break;
    case kNetns:
      point.target = fmt::format("net:[{}]", info.object.id);
      attachment.hook = AttachTypeName(info.object.attach_type);
      break;
    case kTcx:
    case kNetkit:
      point.kind = info.type == kTcx ? "tcx" : "netkit";
      attachment.hook = AttachTypeName(info.object.attach_type);
      [[fallthrough]];
    case kXdp:
      point.target = InterfaceName(info.object.id);
      break;
    case kPerfEvent:
      DescribePerfLink(fd, info, point);
      break;
    case kKprobeMulti:
    case kUprobeMulti:
      DescribeMultiLink(fd, info, link);
      break;
    case kStructOps:
      point.target = fmt::format("map {}", info.object.id);
      break;
    case kNetfilter:
      point.target = fmt::format("family {} hook {}", info.netfilter.family, info.netfilter.hook);
      break;
    default:
      // Some kernels support a link type but have no name for it.
      if (point.kind.empty() || !std::isalpha(point.kind.front())) {
        point.kind = fmt::format("link_type_{}", info.type);
      }
  }
  return link;
}

}  // namespace

std::string AttachTypeName(uint32_t type) {
  // Attach types that libbpf 1.1 has no name for.
  constexpr uint32_t kFirstLater = 46;
  constexpr std::string_view kLater[] = {"tcx_ingress",
                                         "tcx_egress",
                                         "trace_uprobe_multi",
                                         "cgroup_unix_connect",
                                         "cgroup_unix_sendmsg",
                                         "cgroup_unix_recvmsg",
                                         "cgroup_unix_getpeername",
                                         "cgroup_unix_getsockname",
                                         "netkit_primary",
                                         "netkit_peer"};
  if (type - kFirstLater < std::size(kLater)) return std::string(kLater[type - kFirstLater]);
  const char* name = libbpf_bpf_attach_type_str(static_cast<bpf_attach_type>(type));
  return name ? name : fmt::format("attach_type_{}", type);
}

StatusOr<std::map<uint32_t, Link>> ReadLinks() {
  ASSIGN_OR_RETURN(const std::set<uint32_t> ids, ListLinkIds());
  std::map<uint32_t, Link> links;
  for (const uint32_t id : ids) {
    const Fd fd(bpf_link_get_fd_by_id(id));
    // EAGAIN: it is still being made.
    if (!fd.valid() && (errno == ENOENT || errno == EAGAIN)) continue;
    if (!fd.valid()) return ErrnoError(errno, "cannot read BPF link {}", id);
    links[id] = Describe(fd.get(), id);
  }
  return links;
}

}  // namespace tracerd::sources::attachments
