#include "daemon/sources/attachments/fixed_attachments.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <net/if.h>

#include "daemon/host/cgroups.h"

namespace tracerd::sources::attachments {
namespace {

// The cgroup hooks, by the start of their names, that a type of program can be attached to.
constexpr std::pair<bpf_prog_type, std::string_view> kCgroupHooks[] = {
    {BPF_PROG_TYPE_CGROUP_SKB, "cgroup_inet_ingress cgroup_inet_egress"},
    {BPF_PROG_TYPE_CGROUP_SOCK, "cgroup_inet_sock cgroup_inet4_post cgroup_inet6_post"},
    {BPF_PROG_TYPE_SOCK_OPS, "cgroup_sock_ops"},
    {BPF_PROG_TYPE_CGROUP_DEVICE, "cgroup_device"},
    {BPF_PROG_TYPE_CGROUP_SOCK_ADDR, "cgroup_inet4 cgroup_inet6 cgroup_udp cgroup_unix"},
    {BPF_PROG_TYPE_CGROUP_SYSCTL, "cgroup_sysctl"},
    {BPF_PROG_TYPE_CGROUP_SOCKOPT, "cgroup_getsockopt cgroup_setsockopt"},
};

bool HasType(const LoadedPrograms& programs, bpf_prog_type type) {
  return std::any_of(programs.begin(), programs.end(),
                     [type](const auto& entry) { return entry.second.type == type; });
}

std::set<uint32_t> HooksToAsk(const LoadedPrograms& programs) {
  constexpr uint32_t kAttachTypes = 64;
  std::set<uint32_t> hooks;
  for (const auto& [type, prefixes] : kCgroupHooks) {
    if (!HasType(programs, type)) continue;
    for (uint32_t hook = 0; hook < kAttachTypes; ++hook) {
      for (const std::string_view prefix : Words(prefixes)) {
        if (AttachTypeName(hook).starts_with(prefix)) hooks.insert(hook);
      }
    }
  }
  return hooks;
}

void AddCgroupPrograms(const std::set<uint32_t>& hooks, const std::map<uint32_t, Link>& links,
                       std::vector<Attachment>& found) {
  std::set<std::tuple<uint64_t, std::string, uint32_t>> linked;
  for (const auto& [id, link] : links) {
    linked.insert({link.cgroup_id, link.attachment.hook, link.attachment.program.id});
  }
  const std::string mount = CgroupMount().value_or("");
  for (const auto& [id, path] : ListCgroups()) {
    const auto cgroup = Open(mount + path, O_RDONLY | O_DIRECTORY);
    if (!cgroup.ok()) continue;
    for (const uint32_t hook : hooks) {
      // BPF_CGROUP_MAX_PROGS.
      __u32 programs[64];
      __u32 count = std::size(programs);
      __u32 flags = 0;
      if (bpf_prog_query(cgroup->get(), bpf_attach_type(hook), 0, &flags, programs, &count) != 0) {
        continue;
      }
      for (const __u32 program : std::span(programs, count)) {
        if (linked.contains({id, AttachTypeName(hook), program})) continue;
        found.push_back({.point = {"cgroup", path},
                         .via = "prog_attach",
                         .hook = AttachTypeName(hook),
                         .program = {program}});
      }
    }
  }
}

void AddXdpPrograms(const std::map<uint32_t, Link>& links, std::vector<Attachment>& found) {
  const std::unique_ptr<struct if_nameindex, decltype(&if_freenameindex)> interfaces(
      if_nameindex(), if_freenameindex);
  for (const auto* interface = interfaces.get(); interface && interface->if_name; ++interface) {
    bpf_xdp_query_opts query{.sz = sizeof(query)};
    if (bpf_xdp_query(static_cast<int>(interface->if_index), 0, &query) != 0) continue;
    const AttachPoint point{"xdp", interface->if_name};
    for (const uint32_t program : {query.drv_prog_id, query.hw_prog_id, query.skb_prog_id}) {
      const bool is_linked = std::any_of(links.begin(), links.end(), [&](const auto& entry) {
        const Attachment& link = entry.second.attachment;
        return link.program.id == program && link.point == point;
      });
      if (program == 0 || is_linked) continue;
      found.push_back({.point = point, .via = "netlink", .program = {program}});
    }
  }
}

}  // namespace

std::vector<Attachment> FindFixedAttachments(const LoadedPrograms& programs,
                                             const std::map<uint32_t, Link>& links) {
  std::vector<Attachment> found;
  const std::set<uint32_t> hooks = HooksToAsk(programs);
  if (!hooks.empty()) AddCgroupPrograms(hooks, links, found);
  if (HasType(programs, BPF_PROG_TYPE_XDP)) AddXdpPrograms(links, found);
  return found;
}

}  // namespace tracerd::sources::attachments
