#include "daemon/sources/attachments/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <mntent.h>

#include <filesystem>

#include "daemon/host/kernel_files.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/sources/attachments/fd_finder.h"
#include "daemon/sources/attachments/fd_query.h"
#include "daemon/stacks/kernel_lookup.h"

namespace tracerd::sources::attachments {
namespace {

StatusOr<std::set<uint32_t>> ListIds(int (*next)(__u32, __u32*), std::string_view what) {
  std::set<uint32_t> ids;
  __u32 id = 0;
  while (next(id, &id) == 0) ids.insert(id);
  if (errno == ENOENT) return ids;
  return ErrnoError(errno, "cannot list BPF {}, which takes a daemon with CAP_SYS_ADMIN", what);
}

// The kernel keeps 15 bytes of a name, and the program's BTF has all of it.
std::string FullName(int fd, const bpf_prog_info& info) {
  const std::string name = info.name;
  if (name.size() < BPF_OBJ_NAME_LEN - 1 || info.btf_id == 0 || info.nr_func_info == 0) return name;
  bpf_func_info function{};
  bpf_prog_info request{.func_info_rec_size = sizeof(function),
                        .func_info = reinterpret_cast<uintptr_t>(&function),
                        .nr_func_info = 1};
  if (!ReadBpfInfo(fd, request)) return name;
  const std::unique_ptr<btf, void (*)(btf*)> types(btf__load_from_kernel_by_id(info.btf_id),
                                                   btf__free);
  const std::string full = BtfTypeName(types.get(), function.type_id);
  return full.starts_with(name) ? full : name;
}

std::string TypeName(uint32_t type) {
  // The first type that libbpf 1.1 has no name for.
  constexpr uint32_t kNetfilter = 32;
  const char* name = libbpf_bpf_prog_type_str(static_cast<bpf_prog_type>(type));
  return name ? name : type == kNetfilter ? "netfilter" : fmt::format("type_{}", type);
}

// Read once, so that a program's load time is the same in every listing.
uint64_t BootTimeNs() {
  static const uint64_t boot_ns = ClockNs(CLOCK_REALTIME) - ClockNs(CLOCK_BOOTTIME);
  const uint64_t now_ns = ClockNs(CLOCK_REALTIME) - ClockNs(CLOCK_BOOTTIME);
  const bool was_stepped = std::max(now_ns, boot_ns) - std::min(now_ns, boot_ns) > kSecond;
  return was_stepped ? now_ns : boot_ns;
}

std::vector<std::string> BpfMounts() {
  std::vector<std::string> mounts;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    endmntent);
  mntent entry{};
  std::vector<char> buffer(3 * PATH_MAX);
  while (table && getmntent_r(table.get(), &entry, buffer.data(), int(buffer.size()))) {
    if (std::string_view(entry.mnt_type) == "bpf") mounts.emplace_back(entry.mnt_dir);
  }
  std::sort(mounts.begin(), mounts.end());
  mounts.erase(std::unique(mounts.begin(), mounts.end()), mounts.end());
  return mounts;
}

void AddPin(const std::string& path, Pins& pins) {
  const Fd object(bpf_obj_get(path.c_str()));
  if (!object.valid()) return;
  const std::string info = ReadFdInfo(0, object.get());
  if (const uint32_t link = FdInfoId(info, "link_id")) {
    pins.links[link].push_back(path);
  } else if (const uint32_t program = FdInfoId(info, "prog_id")) {
    pins.programs[program].push_back(path);
  }
}

// A folder that vanishes meanwhile must not end the walk of the others.
void AddPins(const std::string& folder, int depth_left, Pins& pins) {
  for (const std::string& name : NamesIn(folder)) {
    const std::string path = folder + "/" + name;
    std::error_code error;
    const auto status = std::filesystem::symlink_status(path, error);
    if (std::filesystem::is_regular_file(status)) AddPin(path, pins);
    if (std::filesystem::is_directory(status) && depth_left > 0)
      AddPins(path, depth_left - 1, pins);
  }
}

}  // namespace

StatusOr<std::set<uint32_t>> ListProgramIds() { return ListIds(bpf_prog_get_next_id, "programs"); }
StatusOr<std::set<uint32_t>> ListLinkIds() { return ListIds(bpf_link_get_next_id, "links"); }

StatusOr<LoadedPrograms> ReadPrograms() {
  RouteLibbpfLog();
  ASSIGN_OR_RETURN(const std::set<uint32_t> ids, ListProgramIds());
  const uint64_t boot_ns = BootTimeNs();
  LoadedPrograms programs;
  for (const uint32_t id : ids) {
    const Fd fd(bpf_prog_get_fd_by_id(id));
    if (!fd.valid() && errno == ENOENT) continue;
    bpf_prog_info info{};
    if (!fd.valid() || !ReadBpfInfo(fd.get(), info)) {
      return ErrnoError(errno, "cannot read BPF program {}", id);
    }
    if (IsFdIteratorName(info.name) && info.type == BPF_PROG_TYPE_TRACING) continue;
    if (IsKernelLookupName(info.name) && info.type == BPF_PROG_TYPE_SYSCALL) continue;
    const std::string_view tag(reinterpret_cast<const char*>(info.tag), sizeof(info.tag));
    programs[id] = {.program = {id, FullName(fd.get(), info), TypeName(info.type), HexBytes(tag),
                                info.created_by_uid, boot_ns + info.load_time},
                    .type = info.type,
                    .btf_id = info.btf_id,
                    .attach_btf_object = info.attach_btf_obj_id,
                    .attach_btf_type = info.attach_btf_id,
                    .runs = info.run_cnt,
                    .run_time_ns = info.run_time_ns};
  }
  return programs;
}

Pins FindPins() {
  constexpr int kMaxDepth = 16;
  Pins pins;
  for (const std::string& mount : BpfMounts()) AddPins(mount, kMaxDepth, pins);
  return pins;
}

}  // namespace tracerd::sources::attachments
