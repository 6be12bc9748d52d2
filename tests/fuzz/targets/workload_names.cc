// The paths of cgroups and the files of container runtimes, which a plain user can write.
#include "daemon/labels/placement.h"
#include "daemon/labels/runtime_files.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

bool ReadPath(std::string_view input) {
  const Placement placement = PlacementOf(input);
  Require(input.starts_with(placement.workload_cgroup) && input.starts_with(placement.pod_cgroup),
          "a workload's cgroup is above its processes");
  Require(!PlacementOf(placement.pod_cgroup).owner, "a user's cgroup is no pod");
  return !placement.unit.empty() || !placement.container_id.empty();
}

Seeds PathSeeds() {
  return {"/user.slice/user@7.service/app.slice/_a.service",
          "/user@7.service/kubepods-pod" + std::string(32, '1') + ".slice",
          "/kubepods.slice/kubepods-pod" + std::string(32, '1') + ".slice/crio-" +
              std::string(64, 'a') + ".scope"};
}

bool ReadRuntimeFile(std::string_view input) {
  bool has_name = false;
  for (const ContainerNames& names :
       {ParseOciConfig(input), ParseDockerConfig(input), ParseContainerList(input, "1")}) {
    Require(names.name.size() <= 256 && names.image.size() <= 256, "names are short");
    has_name |= !names.name.empty();
  }
  return has_name;
}

Seeds RuntimeFileSeeds() {
  return {R"({"annotations":{"io.kubernetes.cri.sandbox-name":"p","nerdctl/name":"a"}})",
          R"({"Name":"/a","Config":{"Image":"i","Labels":{}}})",
          R"([{"id":"1","names":["a"],"metadata":"{\"image-name\":\"i\"}"}])"};
}

const Registered<Parser> kPaths(
    {.target = "session_specs", .name = "cgroups", .seeds = PathSeeds, .run = ReadPath});
const Registered<Parser> kWorkloadFiles({.target = "session_specs",
                                         .name = "runtime_files",
                                         .seeds = RuntimeFileSeeds,
                                         .run = ReadRuntimeFile});

}  // namespace
}  // namespace tracerd::fuzz
