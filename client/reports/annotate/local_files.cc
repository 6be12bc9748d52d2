#include "client/reports/annotate/local_files.h"

#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd::inline reports::inline annotate {
namespace {

constexpr uint64_t kLargestFile = 16 * kMiB;
// Enough for a few instructions.
constexpr uint64_t kTrailingBytes = 48;

}  // namespace

uint64_t ModifiedNs(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return 0;
  return info.st_mtim.tv_sec * kSecond + info.st_mtim.tv_nsec;
}

StatusOr<v1::ArchivedFile> ReadSourceFile(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return ErrnoError(errno, "cannot read {}", Printable(path));
  // What /proc holds passes for regular files, but of no size.
  if (!S_ISREG(info.st_mode) || info.st_size == 0) {
    return Failed("{} is not a source file", Printable(path));
  }
  ASSIGN_OR_RETURN(const Fd fd, Open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  v1::ArchivedFile file;
  ASSIGN_OR_RETURN(*file.mutable_content(), ReadAll(fd.get(), kLargestFile));
  file.set_kind(v1::ArchivedFile::SOURCE);
  file.set_path(path);
  file.set_modified_ns(ModifiedNs(path));
  return file;
}

StatusOr<v1::ArchivedFile> ReadFunctionCode(BinaryFinder& finder, const v1::Module& module,
                                            const FrameTable::Frame& frame, uint64_t last_address) {
  if (frame.address_is_file_offset) {
    return Failed("{} could not be read when it was sampled", Printable(module.path()));
  }
  const StatusOr<FoundBinary>& found = finder.ForCode(module);
  RETURN_IF_ERROR(found.status());
  const StatusOr<FoundBinary>& named = finder.ForNames(module);
  const std::optional<FunctionInfo> function =
      (named.ok() ? named : found)->binary.FunctionAt(frame.address - found->bias);
  const uint64_t start = function ? function->address + found->bias : frame.entry();
  const uint64_t size = function && last_address - start < function->size
                            ? function->size
                            : last_address - start + kTrailingBytes;
  const std::string_view code =
      found->binary.elf().BytesAt(start - found->bias, std::min(size, kLargestFile));
  if (code.empty()) return NotFound("{} has no code at {:#x}", Printable(found->path), start);

  v1::ArchivedFile file;
  file.set_kind(v1::ArchivedFile::CODE);
  file.set_path(module.path());
  file.set_build_id(module.build_id());
  file.set_address(start);
  file.set_content(std::string(code));
  return file;
}

}  // namespace tracerd::inline reports::inline annotate
