// Holds the includes to the order of the folders in CMakeLists.txt, and keeps scopes out of the
// sources and mechanisms.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "lib/base/text.h"
#include "tests/rig/files.h"

namespace tracerd {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

Names FolderList(std::string_view variable) {
  const std::string cmake = rig::Contents(rig::SourcePath("CMakeLists.txt"));
  const std::string opening = fmt::format("set({}", variable);
  std::string_view list = std::string_view(cmake).substr(cmake.find(opening) + opening.size());
  const std::vector<std::string_view> folders = Words(list.substr(0, list.find(')')));
  return {folders.begin(), folders.end()};
}

// The folders that `part` (lib, daemon or client) may use, in order; last come its own top files.
Names OrderFor(const std::string& part) {
  Names order = FolderList("LIB_FOLDERS");
  if (part == "lib") return order;
  for (std::string& folder : FolderList(part == "daemon" ? "DAEMON_FOLDERS" : "CLIENT_FOLDERS")) {
    order.push_back(std::move(folder));
  }
  order.push_back(part);
  return order;
}

struct PlaceInLayout {
  size_t rank = 0;
  // With any `*` filled in.
  std::string folder;
};

std::optional<PlaceInLayout> PlaceOf(const Names& order, std::string_view path) {
  const std::string directory = fs::path(path).parent_path();
  for (size_t rank = 0; rank < order.size(); ++rank) {
    const std::string& entry = order[rank];
    const size_t star = entry.find('*');
    if (star != std::string::npos && directory.starts_with(entry.substr(0, star))) {
      return PlaceInLayout{rank, directory.substr(0, directory.find('/', star))};
    }
    const bool has_subfolders = entry.find('/') != std::string::npos;
    if (directory == entry || (has_subfolders && directory.starts_with(entry + "/"))) {
      return PlaceInLayout{rank, entry};
    }
  }
  return std::nullopt;
}

Names Violations(const std::string& path, std::string_view source) {
  const std::string part = path.substr(0, path.find('/'));
  const Names order = OrderFor(part);
  const std::optional<PlaceInLayout> own_place = PlaceOf(order, path);
  if (!own_place) return {path + " is in no folder that CMakeLists.txt lists"};
  Names violations;
  for (const std::string_view line : Lines(source)) {
    if (!line.starts_with("#include ")) continue;
    const std::string_view target = Words(line)[1];
    const std::string_view header = target.substr(1, target.size() - 2);
    bool allowed = true;
    if (target.starts_with('<')) {
      allowed = part != "lib" || !header.starts_with("grpc");
    } else if (header.starts_with("bpf/")) {
      allowed = part == "daemon";
    } else if (!header.ends_with(".pb.h") && !header.starts_with("tracerd/")) {
      const std::optional<PlaceInLayout> place = PlaceOf(order, header);
      allowed = place && (place->rank < own_place->rank || place->folder == own_place->folder);
    }
    if (!allowed) violations.push_back(fmt::format("{} includes {}", path, header));
  }
  return violations;
}

TEST(Layout, AFolderIncludesOnlyEarlierFolders) {
  int files = 0;
  for (const char* part : {"lib", "daemon", "client"}) {
    for (const auto& entry : fs::recursive_directory_iterator(rig::SourcePath(part))) {
      const fs::path& path = entry.path();
      if (path.extension() != ".h" && path.extension() != ".cc") continue;
      ++files;
      EXPECT_THAT(Violations(path.lexically_relative(rig::SourcePath("")), rig::Contents(path)),
                  testing::IsEmpty());
    }
  }
  EXPECT_GT(files, 0);
}

TEST(Layout, SourcesAndMechanismsAskForPermissionsAndNeverForTheScope) {
  int files = 0;
  for (const char* folder : {"daemon/sources", "daemon/kernel", "daemon/stacks"}) {
    for (const auto& entry : fs::recursive_directory_iterator(rig::SourcePath(folder))) {
      if (!entry.is_regular_file()) continue;
      ++files;
      const std::string source = rig::Contents(entry.path());
      for (const char* question : {"has_host_scope", "RequireHostScope", "RequireScope", "Scope::k",
                                   "caller.scope", "caller_.scope"}) {
        EXPECT_EQ(source.find(question), std::string::npos) << entry.path() << " has " << question;
      }
    }
  }
  EXPECT_GT(files, 0);
}

TEST(Layout, EachKindOfViolationIsFound) {
  for (const auto& [path, include] : std::vector<std::pair<std::string, std::string>>{
           {"lib/base/a.cc", R"("lib/stream/reader.h")"},
           {"lib/stream/a.cc", "<grpcpp/grpcpp.h>"},
           {"lib/formats/a.cc", R"("daemon/host/cpus.h")"},
           {"daemon/host/a.cc", R"("daemon/policy/caller.h")"},
           {"daemon/sources/memory/a.cc", R"("daemon/sources/samples/sampler.h")"},
           {"daemon/sources/samples/a.cc", R"("daemon/sources/memory/memory_plan.h")"},
           {"daemon/kernel/events/a.cc", R"("daemon/sources/events/user_events.h")"},
           {"daemon/stacks/a.cc", R"("daemon/sources/samples/sampler.h")"},
           {"daemon/main.cc", R"("client/cli/verb.h")"},
           {"client/commands/a.cc", R"("daemon/host/cpus.h")"},
           {"client/commands/a.cc", R"("tests/rig/rig.h")"},
           {"daemon/unlisted/a.cc", "<string>"}}) {
    EXPECT_THAT(Violations(path, "#include " + include), testing::SizeIs(1)) << path << include;
  }
}

}  // namespace
}  // namespace tracerd
