#include "tests/rig/files.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "lib/base/fd.h"
#include "tests/rig/machine.h"
#include "tests/rig/sanitizers.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;

bool EveryoneCanEnter(fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if ((fs::status(folder).permissions() & fs::perms::others_exec) == fs::perms::none) {
      return false;
    }
  }
  return true;
}

void CopyPrograms(const fs::path& from, const TempDir& to, const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(from / folder)) {
    const fs::path name = entry.path().filename();
    if (entry.is_regular_file() && (!folder.empty() || name.string().starts_with("tracer"))) {
      to.Copy(entry.path(), (folder / name).string());
    }
  }
}

// The build folder, or a copy of its programs if it lies under a private folder such as /root.
// A guest always copies them, from the host's slow share to a plain local file system.
std::string FindPublicBuild() {
  std::string build = ProgramDirectory();
  const char* sanitized = SanitizedDaemonBuild();
  if (!InGuest() && sanitized == nullptr && EveryoneCanEnter(build)) return build;
  static const TempDir copy;
  CopyPrograms(build, copy, "");
  CopyPrograms(build, copy, "workloads");
  if (sanitized != nullptr) {
    for (const char* name : {"tracerd", "tracerd-symbols"}) {
      copy.Copy(fs::path(sanitized) / name, name);
    }
  }
  chmod(copy.path().c_str(), 0755);
  return copy.path();
}

}  // namespace

// Not under $TMPDIR, which may be private, or too long for a socket's address.
TempDir::TempDir() : path_(InGuest() ? "/scratch/test.XXXXXX" : "/tmp/tracerd-test.XXXXXX") {
  EXPECT_NE(mkdtemp(path_.data()), nullptr) << strerror(errno);
  chmod(path_.c_str(), 01777);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::Path(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

std::string TempDir::Write(std::string_view name, std::string_view content, mode_t mode) const {
  std::string path = Path(name);
  fs::create_directories(fs::path(path).parent_path());
  EXPECT_EQ(WriteFile(path, content), OkStatus());
  chmod(path.c_str(), mode);
  return path;
}

std::string TempDir::Copy(const std::string& from, std::string_view name, mode_t mode) const {
  return Write(name, Contents(from), mode);
}

std::string Contents(const std::string& path) {
  StatusOr<std::string> content = ReadFile(path, SIZE_MAX / 2);
  EXPECT_EQ(content.status(), OkStatus());
  return std::move(content).value_or("");
}

std::string Binary(std::string_view name) {
  static const std::string build = FindPublicBuild();
  return fmt::format("{}/{}", build, name);
}

std::string Workload(std::string_view name) { return Binary(fmt::format("workloads/{}", name)); }

std::string SourcePath(std::string_view relative) {
  return fmt::format("{}/{}", TRACERD_SOURCE_DIR, relative);
}

}  // namespace tracerd::rig
