// Finds, on this machine, the files behind a recording's modules. A file counts only if its build
// id is the recorded one.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "client/reports/symbols/debuginfod.h"
#include "lib/base/text.h"
#include "lib/binary/binary.h"
#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline reports::inline symbols {

struct BinarySearch {
  std::vector<std::string> debug_directories;
  std::string vmlinux;
  std::string debuginfod_urls;

  // --debug-dir, --vmlinux, --debuginfod and --no-debuginfod.
  static std::vector<Option> Options();
  // $DEBUGINFOD_URLS counts only for a recording: a live report never waits for a server unasked.
  static StatusOr<BinarySearch> Parse(const Arguments& arguments, bool is_recording);

  bool empty() const {
    return debug_directories.empty() && vmlinux.empty() && debuginfod_urls.empty();
  }
};

struct FoundBinary {
  Binary& binary;
  std::string path;
  // A frame's address less this is the address in the file. Only a kernel is moved.
  uint64_t bias = 0;
};

class BinaryFinder {
 public:
  explicit BinaryFinder(BinarySearch search);

  // The file that knows most about the module's functions and lines.
  const StatusOr<FoundBinary>& ForNames(const v1::Module& module);
  // A file that has its machine code. An error says what was tried, or what has changed.
  const StatusOr<FoundBinary>& ForCode(const v1::Module& module);
  // A local copy of a source file of the module, if a debuginfod server has it.
  std::optional<std::string> FetchSource(const v1::Module& module, const std::string& path);

 private:
  using Results = std::map<std::string, StatusOr<FoundBinary>>;

  StatusOr<FoundBinary> Search(const v1::Module& module, bool for_code);
  std::vector<std::string> LocalCandidates(const v1::Module& module);
  StatusOr<FoundBinary> Open(const std::string& path, const v1::Module& module);
  void FetchDebugFiles(Binary& binary);
  // Null if there is none, or it has failed.
  Debuginfod* server();
  // Gives up on the servers, and says so, for any failure but a missing file.
  std::optional<std::string> Fetched(StatusOr<std::string> path);

  BinarySearch search_;
  // With the system's own.
  std::vector<std::string> directories_;
  std::optional<StringMap<std::vector<std::string>>> paths_by_build_id_;
  std::unique_ptr<Debuginfod> server_;
  std::map<std::string, StatusOr<std::unique_ptr<Binary>>> opened_;
  Results for_names_;
  Results for_code_;
};

}  // namespace tracerd::inline reports::inline symbols
