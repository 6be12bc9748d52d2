#include "client/reports/perf/code_on_disk.h"

#include <elf.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "client/reports/symbols/perf_cache.h"
#include "lib/base/clock.h"
#include "lib/binary/kernel_frames.h"

namespace tracerd::inline reports::inline perf_files {
namespace {

// perf keeps no more of a build id.
constexpr size_t kMaxRecordedIdBytes = 20;
// From the last sample until perf has written its file.
constexpr uint64_t kMaxClosingNs = 30 * kSecond;

utsname ThisMachine() {
  utsname names{};
  uname(&names);
  return names;
}

// A file that is cut names neither its host nor its kernel.
bool MayBeThisHost(const PerfRun& run) {
  return run.host_name.empty() || run.host_name == ThisMachine().nodename;
}
bool MayBeThisKernel(const PerfRun& run) {
  return run.kernel_release.empty() || run.kernel_release == ThisMachine().release;
}

// A path in a recording is not to be trusted, and opening a device may act on it.
StatusOr<Fd> OpenRegularFile(const std::string& path, struct stat& facts) {
  if (stat(path.c_str(), &facts) != 0) return ErrnoError(errno, "cannot open it");
  if (!S_ISREG(facts.st_mode)) return Failed("it is not a regular file");
  return Open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

uint64_t Nanoseconds(timespec time) { return time.tv_sec * kSecond + time.tv_nsec; }

// As far as the recording tells.
bool HasRecordedInode(const PerfRun& run, const FileIdentity& file, int fd,
                      const struct stat& facts) {
  if (file.inode == 0) return MayBeThisHost(run);
  // An overlay may use the upper bits of an inode's number to tell its layers apart.
  if (static_cast<uint32_t>(file.inode ^ facts.st_ino) != 0) return false;
  // A new file often gets the number of the one that it replaces, but not its generation.
  uint64_t generation = 0;
  return file.generation == 0 || ioctl(fd, FS_IOC_GETVERSION, &generation) != 0 ||
         static_cast<uint32_t>(generation ^ file.generation) == 0;
}

bool WasWrittenDuring(const PerfRun& run, const struct stat& facts) {
  const uint64_t start_ns =
      run.written_wall_ns - (run.last_sample_ns - run.first_sample_ns) - kMaxClosingNs;
  return MayBeThisHost(run) && Nanoseconds(facts.st_mtim) >= start_ns &&
         Nanoseconds(facts.st_ctim) <= run.written_wall_ns;
}

// The id that the finder is to look for.
StatusOr<std::string> WholeBuildId(const PerfRun& run, const FileIdentity& file) {
  if (file.path.starts_with('[') && file.build_id.empty()) {
    return NotFound("the recording has no build id for it");
  }
  struct stat facts{};
  const StatusOr<Fd> fd = OpenRegularFile(file.path, facts);
  const auto elf = fd.ok() ? ElfFile::Open(fd->get()) : fd.status();
  if (!elf.ok()) return file.build_id.empty() ? StatusOr<std::string>(elf.status()) : file.build_id;
  const std::string present_id((*elf)->build_id());
  const bool has_inode = HasRecordedInode(run, file, fd->get(), facts);
  if (file.build_id.empty()) {
    const bool is_newer =
        run.written_wall_ns != 0 && Nanoseconds(facts.st_mtim) > run.written_wall_ns;
    if (has_inode && !is_newer) return present_id;
    return Failed(
        "it is not the file that ran, and the recording has no build id by which to find that; "
        "`perf record --buildid-mmap` keeps them");
  }
  if (present_id.substr(0, kMaxRecordedIdBytes) != file.build_id) return file.build_id;
  // perf reads the ids as it ends, from whichever files have the paths by then.
  if (!has_inode && WasWrittenDuring(run, facts)) return Failed("it was replaced while perf ran");
  return present_id;
}

StatusOr<LocalKernel> ReadKernel(const std::string& kallsyms, std::string_view modules,
                                 const RecordedMapping& kernel) {
  ASSIGN_OR_RETURN(KernelSymbols symbols, KernelSymbols::Read(kallsyms, modules));
  const std::string anchor = kernel.file->path.substr(kKernelMappingName.size());
  const std::vector<KernelSymbol> found = symbols.FindFunctions(anchor).functions;
  if (found.empty()) return NotFound("{} has no symbol {}", kallsyms, Printable(anchor));
  if (found.front().address == 0) {
    return Denied("{} hides its addresses from you; run this as root, or give --vmlinux", kallsyms);
  }
  return LocalKernel{std::move(symbols), found.front().address - kernel.file_offset};
}

}  // namespace

Binary* CodeOnDisk::OwnVdso(const PerfRun& run, const FileIdentity& file) {
  const auto* start = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (file.path != "[vdso]" || start == nullptr) return nullptr;
  if (!vdso_) {
    // Its table of sections comes last.
    auto elf = ElfFile::FromBytes({reinterpret_cast<const char*>(start),
                                   start->e_shoff + size_t{start->e_shnum} * start->e_shentsize});
    if (!elf.ok()) return nullptr;
    vdso_ = std::make_unique<Binary>(*std::move(elf));
  }
  const bool is_same = file.build_id.empty() ? MayBeThisHost(run) && MayBeThisKernel(run)
                                             : file.build_id == vdso_->elf().build_id();
  return is_same ? vdso_.get() : nullptr;
}

StatusOr<Binary*> CodeOnDisk::FindBinary(const PerfRun& run, const FileIdentity& file) {
  if (Binary* vdso = OwnVdso(run, file)) return vdso;
  v1::Module module;
  module.set_kind(file.path.starts_with('[') ? v1::Module::VDSO : v1::Module::FILE);
  module.set_path(file.path);
  ASSIGN_OR_RETURN(*module.mutable_build_id(), WholeBuildId(run, file));
  const StatusOr<FoundBinary>& found = finder_.ForCode(module);
  RETURN_IF_ERROR(found.status());
  return &found->binary;
}

const JitMap* CodeOnDisk::FindJitMap(const PerfRun& run, uint32_t pid) {
  struct stat facts{};
  if (!MayBeThisHost(run)) return nullptr;
  const StatusOr<Fd> fd = OpenRegularFile(fmt::format("/tmp/perf-{}.map", pid), facts);
  // Anybody may write to /tmp. Root reads the profiles of every user's processes.
  if (!fd.ok() || (geteuid() != 0 && facts.st_uid != 0 && facts.st_uid != geteuid()))
    return nullptr;
  JitMapFile& map = jit_maps_.emplace_back();
  return map.Update(fd->get()).ok() ? &map.names() : nullptr;
}

StatusOr<LocalKernel> CodeOnDisk::FindKernel(const PerfRun& run, const RecordedMapping& kernel,
                                             const std::string& build_id) {
  const Status other_kernel = NotFound("it is not the one that runs here; --vmlinux can name it");
  StatusOr<LocalKernel> running = other_kernel;
  if (build_id.empty() ? MayBeThisKernel(run) : build_id == RunningKernelBuildId("")) {
    running = ReadKernel("/proc/kallsyms", ReadFile("/proc/modules").value_or(""), kernel);
  }
  if (build_id.empty()) {
    if (!running.ok()) return running;
    // Two builds may have one release, but hardly one size. Some perfs count the data in with it.
    const bool has_same_size = running->symbols.text().end - running->shift == kernel.end;
    const bool has_same_place = running->shift == 0 && !run.host_name.empty() && MayBeThisHost(run);
    if (!has_same_size && !has_same_place) return other_kernel;
    return running;
  }
  if (running.ok() && running->shift == 0) return running;
  // perf's copy may be from the same boot, and then has the modules too.
  StatusOr<LocalKernel> saved = ReadKernel(InPerfCache(build_id, "kallsyms"), "", kernel);
  return saved.ok() ? std::move(saved) : std::move(running);
}

}  // namespace tracerd::inline reports::inline perf_files
