#include "client/reports/symbols/binary_finder.h"

#include <elf.h>

#include <cstdlib>
#include <filesystem>

#include "client/cli/terminal.h"
#include "client/reports/symbols/perf_cache.h"
#include "lib/binary/debug_files.h"

namespace tracerd::inline reports::inline symbols {
namespace {

constexpr char kSystemDebugDirectory[] = "/usr/lib/debug";
// Bounds the search of a --debug-dir that turns out to be a whole disk.
constexpr size_t kMaxScannedFiles = 50'000;

// A debug file keeps the headers of the code that was left out of it.
bool HasCode(const Binary& binary) {
  const ElfSection* text = binary.elf().FindSection(".text");
  return text == nullptr || text->type != SHT_NOBITS;
}

bool LacksDebugFile(const Binary& binary) {
  const std::optional<DebugReference> wanted = binary.WantedDebugFile();
  return wanted && !wanted->is_supplement;
}

// So that a folder of unstripped builds serves as well as a .build-id tree.
StringMap<std::vector<std::string>> ScanForBuildIds(const std::vector<std::string>& directories) {
  namespace fs = std::filesystem;
  StringMap<std::vector<std::string>> paths;
  for (const std::string& directory : directories) {
    std::error_code error;
    size_t scanned = 0;
    for (fs::recursive_directory_iterator entry(
             directory, fs::directory_options::skip_permission_denied, error);
         !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
      if (++scanned > kMaxScannedFiles) {
        PrintNote(fmt::format("searched only the first {} files of {}; name a smaller --debug-dir",
                              kMaxScannedFiles, Printable(directory)));
        break;
      }
      const auto file = ElfFile::OpenPath(entry->path());
      if (file.ok()) paths[std::string((*file)->build_id())].push_back(entry->path());
    }
  }
  for (auto& [build_id, found] : paths) std::ranges::sort(found);
  return paths;
}

}  // namespace

std::vector<Option> BinarySearch::Options() {
  return {
      {"debug-dir", 0, "DIR", "look here for debug files and unstripped builds; may be repeated"},
      {"vmlinux", 'k', "FILE", "the kernel's image, for its lines and its code"},
      {"debuginfod", 0, "URLS", "fetch debug files from here (for a recording: $DEBUGINFOD_URLS)"},
      {"no-debuginfod", 0, "", "ignore $DEBUGINFOD_URLS"},
  };
}

StatusOr<BinarySearch> BinarySearch::Parse(const Arguments& arguments, bool is_recording) {
  BinarySearch search{.debug_directories = arguments.All("debug-dir"),
                      .vmlinux = arguments.Text("vmlinux")};
  for (const std::string& directory : search.debug_directories) {
    RETURN_IF_ERROR(WithContext(Open(directory, O_PATH | O_DIRECTORY).status(), "--debug-dir"));
  }
  if (!search.vmlinux.empty()) {
    // Not passed on as it is, since a corrupt input is taken to be the recording.
    const Status status = ElfFile::OpenPath(search.vmlinux).status();
    if (!status.ok()) return Failed("--vmlinux: {}", MessageOf(status));
  }
  const char* inherited = is_recording ? std::getenv("DEBUGINFOD_URLS") : nullptr;
  if (!arguments.Has("no-debuginfod")) {
    search.debuginfod_urls = Trim(arguments.Text("debuginfod", inherited ? inherited : ""));
  }
  return search;
}

BinaryFinder::BinaryFinder(BinarySearch search)
    : search_(std::move(search)), directories_(search_.debug_directories) {
  directories_.emplace_back(kSystemDebugDirectory);
}

const StatusOr<FoundBinary>& BinaryFinder::ForNames(const v1::Module& module) {
  const std::string key = module.SerializeAsString();
  if (!for_names_.contains(key)) for_names_.emplace(key, Search(module, false));
  return for_names_.at(key);
}

const StatusOr<FoundBinary>& BinaryFinder::ForCode(const v1::Module& module) {
  const std::string key = module.SerializeAsString();
  if (!for_code_.contains(key)) {
    // The search for names goes first, since it may attach debug files to the same binary.
    const StatusOr<FoundBinary>& named = ForNames(module);
    for_code_.emplace(key, named.ok() && HasCode(named->binary) ? named : Search(module, true));
  }
  return for_code_.at(key);
}

std::vector<std::string> BinaryFinder::LocalCandidates(const v1::Module& module) {
  std::vector<std::string> paths;
  if (module.kind() == v1::Module::FILE && !module.path().empty()) paths.push_back(module.path());
  if (module.kind() == v1::Module::KERNEL && !search_.vmlinux.empty()) {
    paths.push_back(search_.vmlinux);
  }
  if (module.build_id().empty()) return paths;
  for (std::string& path : DebugFileCandidates({.build_id = module.build_id()}, "", directories_)) {
    paths.push_back(std::move(path));
  }
  paths.push_back(
      InPerfCache(module.build_id(), module.kind() == v1::Module::VDSO ? "vdso" : "elf"));
  if (!paths_by_build_id_) paths_by_build_id_ = ScanForBuildIds(search_.debug_directories);
  const std::vector<std::string>& scanned = (*paths_by_build_id_)[module.build_id()];
  paths.insert(paths.end(), scanned.begin(), scanned.end());
  return paths;
}

StatusOr<FoundBinary> BinaryFinder::Search(const v1::Module& module, bool for_code) {
  const bool is_kernel = module.kind() == v1::Module::KERNEL;
  if (!is_kernel && module.kind() != v1::Module::FILE && module.kind() != v1::Module::VDSO) {
    return Unsupported("{} has no file of its own", Printable(module.path()));
  }
  Status problem = is_kernel ? NotFound("the kernel's code needs --vmlinux")
                             : NotFound("no file has the code of {}", Printable(module.path()));
  std::optional<FoundBinary> stripped;
  for (const std::string& path : LocalCandidates(module)) {
    StatusOr<FoundBinary> found = Open(path, module);
    if (!found.ok()) {
      if (path == module.path() || path == search_.vmlinux) problem = found.status();
      if (path == search_.vmlinux && !for_code)
        PrintNote("ignored --vmlinux: " + MessageOf(problem));
    } else if (for_code ? HasCode(found->binary) : !LacksDebugFile(found->binary)) {
      if (!for_code) FetchDebugFiles(found->binary);
      return found;
    } else if (!for_code && !stripped) {
      stripped.emplace(*found);
    }
  }
  if (stripped) {
    FetchDebugFiles(stripped->binary);
    return *stripped;
  }
  if (server() == nullptr) return problem;
  const std::optional<std::string> fetched =
      Fetched(for_code ? server()->FindExecutable(module.build_id())
                       : server()->FindDebugFile(module.build_id()));
  if (!fetched) return problem;
  ASSIGN_OR_RETURN(FoundBinary found, Open(*fetched, module));
  if (!for_code) FetchDebugFiles(found.binary);
  return found;
}

StatusOr<FoundBinary> BinaryFinder::Open(const std::string& path, const v1::Module& module) {
  const auto [entry, is_new] = opened_.try_emplace(path);
  if (is_new) entry->second = Binary::Open(path, directories_);
  RETURN_IF_ERROR(entry->second.status());
  Binary& binary = **entry->second;
  // A kernel may hide its build id, and then the user's word is all that there is.
  const bool is_trusted = path == search_.vmlinux && module.build_id().empty();
  if (!is_trusted && binary.elf().build_id() != module.build_id()) {
    return Failed("{} no longer matches the recording: its build id is '{}', not '{}'",
                  Printable(path), HexBytes(binary.elf().build_id()), HexBytes(module.build_id()));
  }
  if (is_new) {
    for (const std::string& note : binary.notes()) PrintNote(note);
  }
  FoundBinary found{.binary = binary, .path = path};
  if (module.kind() != v1::Module::KERNEL) return found;
  const std::optional<uint64_t> text_start = binary.AddressOfSymbol("_stext");
  if (!text_start) return Failed("{} has no symbol _stext", Printable(path));
  if (module.text_start() == 0) return Failed("the recording has no kernel addresses");
  found.bias = module.text_start() - *text_start;
  return found;
}

void BinaryFinder::FetchDebugFiles(Binary& binary) {
  for (std::optional<DebugReference> wanted; (wanted = binary.WantedDebugFile()) && server();) {
    const std::optional<std::string> path = Fetched(server()->FindDebugFile(wanted->build_id));
    if (!path) return;
    auto file = ElfFile::OpenPath(*path);
    const Status status = file.ok() ? binary.AttachDebugFile(*std::move(file)) : file.status();
    if (!status.ok()) return PrintNote("ignored a file from debuginfod: " + MessageOf(status));
  }
}

std::optional<std::string> BinaryFinder::FetchSource(const v1::Module& module,
                                                     const std::string& path) {
  if (!path.starts_with('/') || server() == nullptr) return std::nullopt;
  return Fetched(server()->FindSource(module.build_id(), path));
}

Debuginfod* BinaryFinder::server() {
  if (!search_.debuginfod_urls.empty()) {
    auto created = Debuginfod::Create(std::exchange(search_.debuginfod_urls, ""));
    if (created.ok()) {
      server_ = *std::move(created);
    } else {
      PrintNote(MessageOf(created.status()));
    }
  }
  return server_.get();
}

std::optional<std::string> BinaryFinder::Fetched(StatusOr<std::string> path) {
  if (path.ok()) return *std::move(path);
  if (!absl::IsNotFound(path.status())) {
    PrintNote(MessageOf(path.status()) + "; going on without it");
    server_.reset();
  }
  return std::nullopt;
}

}  // namespace tracerd::inline reports::inline symbols
