#include "client/reports/symbols/debuginfod.h"

#include <elfutils/debuginfod.h>

#include <cstdlib>

#include "lib/base/fd.h"
#include "lib/base/shared_library.h"

namespace tracerd::inline reports::inline symbols {
namespace {

// `find(id, size, &path)` is one of the library's look-ups, which give an fd or -errno.
template <typename Find>
StatusOr<std::string> Fetch(std::string_view build_id, Find find) {
  // To the library, a length of 0 means a build id in hexadecimal.
  if (build_id.empty()) return NotFound("it has no build id");
  char* path = nullptr;
  const int result = find(reinterpret_cast<const unsigned char*>(build_id.data()),
                          static_cast<int>(build_id.size()), &path);
  if (result == -ENOENT) return NotFound("no debuginfod server has it");
  if (result < 0) return ErrnoError(-result, "debuginfod");
  const Fd file(result);
  const std::unique_ptr<char, decltype(&free)> owner(path, free);
  return std::string(path);
}

}  // namespace

// Loaded only when wanted: it brings in curl and some thirty more libraries, which would slow the
// start of every command.
struct Debuginfod::Library {
  decltype(debuginfod_begin)* begin = nullptr;
  decltype(debuginfod_end)* end = nullptr;
  decltype(debuginfod_find_debuginfo)* find_debuginfo = nullptr;
  decltype(debuginfod_find_executable)* find_executable = nullptr;
  decltype(debuginfod_find_source)* find_source = nullptr;
  debuginfod_client* client = nullptr;
};

StatusOr<std::unique_ptr<Debuginfod>> Debuginfod::Create(std::string urls) {
  auto library = std::make_unique<Library>();
  SharedLibrary shared("libdebuginfod.so.1");
  shared.Find("debuginfod_begin", library->begin);
  shared.Find("debuginfod_end", library->end);
  shared.Find("debuginfod_find_debuginfo", library->find_debuginfo);
  shared.Find("debuginfod_find_executable", library->find_executable);
  shared.Find("debuginfod_find_source", library->find_source);
  if (!shared.status().ok()) {
    return Unsupported("cannot use debuginfod: {}; install libdebuginfod1",
                       MessageOf(shared.status()));
  }
  // The library takes its servers from nowhere else.
  setenv(DEBUGINFOD_URLS_ENV_VAR, urls.c_str(), 1);
  library->client = library->begin();
  if (library->client == nullptr) return Failed("cannot start a debuginfod client");
  return std::unique_ptr<Debuginfod>(new Debuginfod(std::move(library)));
}

Debuginfod::Debuginfod(std::unique_ptr<Library> library) : library_(std::move(library)) {}

Debuginfod::~Debuginfod() { library_->end(library_->client); }

StatusOr<std::string> Debuginfod::FindDebugFile(std::string_view build_id) {
  return Fetch(build_id, std::bind_front(library_->find_debuginfo, library_->client));
}

StatusOr<std::string> Debuginfod::FindExecutable(std::string_view build_id) {
  return Fetch(build_id, std::bind_front(library_->find_executable, library_->client));
}

StatusOr<std::string> Debuginfod::FindSource(std::string_view build_id, const std::string& path) {
  return Fetch(build_id, [&](const unsigned char* id, int size, char** local_path) {
    return library_->find_source(library_->client, id, size, path.c_str(), local_path);
  });
}

}  // namespace tracerd::inline reports::inline symbols
