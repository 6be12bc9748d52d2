#include "daemon/labels/runtime_files.h"

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <vector>

#include "daemon/host/settings.h"
#include "daemon/policy/access.h"
#include "daemon/policy/directory.h"
#include "lib/base/units.h"

namespace tracerd::inline labels {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxFileBytes = 2 * kMiB;
constexpr size_t kMaxNameBytes = 256;
// Parsed, a value takes some hundred bytes, however short its text.
constexpr ptrdiff_t kMaxValues = 100'000;

Json Parse(std::string_view text) {
  const auto precedes_value = [](char c) { return c == '[' || c == '{' || c == ','; };
  if (std::ranges::count_if(text, precedes_value) > kMaxValues) return {};
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

const Json& Member(const Json& object, const char* key) {
  static const auto* const nothing = new Json;
  const auto found = object.find(key);
  return found == object.end() ? *nothing : *found;
}

std::string TextOf(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().substr(0, kMaxNameBytes) : "";
}

std::string FirstOf(const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (std::string text = TextOf(Member(object, key)); !text.empty()) return text;
  }
  return "";
}

// containerd has keys of its own; CRI-O and cri-dockerd pass on the kubelet's.
ContainerNames FromAnnotations(const Json& notes) {
  ContainerNames names{
      .name = FirstOf(notes, {"io.kubernetes.cri.container-name", "io.kubernetes.container.name",
                              "nerdctl/name"}),
      .image = FirstOf(notes, {"io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"}),
      .pod_namespace =
          FirstOf(notes, {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"}),
      .pod = FirstOf(notes, {"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"})};
  // The kubelet's name for the container that only holds a pod's namespaces.
  if (names.name.empty() && !names.pod.empty()) names.name = "POD";
  return names;
}

// Reads below the config's containers_root, with one user's rights.
class RuntimeFiles {
 public:
  explicit RuntimeFiles(Caller reader)
      : reader_(std::move(reader)),
        root_(Open(GetSettings().containers_root, O_PATH | O_DIRECTORY).value_or(Fd())) {}

  ContainerNames FromContainerd(const std::string& state, const std::string& id) const {
    const std::string tasks = state + "/io.containerd.runtime.v2.task";
    for (const std::string& space :
         ListDirectoryAt(root_.get(), "." + tasks).value_or(std::vector<std::string>())) {
      const std::string text = Read(fmt::format("{}/{}/{}/config.json", tasks, space, id));
      if (!text.empty()) return ParseOciConfig(text);
    }
    return {};
  }

  ContainerNames FromCrio(const std::string& id) const {
    return ParseOciConfig(Read(
        fmt::format("/run/containers/storage/overlay-containers/{}/userdata/config.json", id)));
  }

  ContainerNames FromDocker(const std::string& config, const std::string& usual_root,
                            const std::string& id) const {
    const std::string moved = TextOf(Member(Parse(Read(config)), "data-root"));
    return ParseDockerConfig(Read(
        fmt::format("{}/containers/{}/config.v2.json", moved.empty() ? usual_root : moved, id)));
  }

  ContainerNames FromPodman(const std::string& storage, const std::string& id) const {
    for (const char* driver : {"overlay", "btrfs", "zfs", "vfs"}) {
      for (const char* list : {"containers", "volatile-containers"}) {
        ContainerNames names = ParseContainerList(
            Read(fmt::format("{}/{}-containers/{}.json", storage, driver, list)), id);
        if (!names.name.empty()) return names;
      }
    }
    return {};
  }

 private:
  std::string Read(const std::string& path) const {
    const StatusOr<Fd> file = OpenInRootAsCaller(reader_, root_.get(), path);
    return file.ok() ? ReadAll(file->get(), kMaxFileBytes).value_or("") : "";
  }

  const Caller reader_;
  const Fd root_;
};

ContainerNames ReadRootless(const std::string& id, uid_t owner) {
  const StatusOr<Caller> user = LookUpUser(std::to_string(owner));
  const std::string home = LookUpHome(owner);
  if (!user.ok() || home.empty()) return {};
  const RuntimeFiles files(*user);
  const ContainerNames names = files.FromPodman(home + "/.local/share/containers/storage", id);
  if (!names.name.empty()) return names;
  const ContainerNames docker =
      files.FromDocker(home + "/.config/docker/daemon.json", home + "/.local/share/docker", id);
  // A user's labels must not pass for one of the cluster's pods.
  return {.name = docker.name, .image = docker.image};
}

}  // namespace

ContainerNames ParseOciConfig(std::string_view text) {
  return FromAnnotations(Member(Parse(text), "annotations"));
}

ContainerNames ParseDockerConfig(std::string_view text) {
  const Json container = Parse(text);
  const Json& config = Member(container, "Config");
  ContainerNames names = FromAnnotations(Member(config, "Labels"));
  if (names.name.empty()) names.name = TextOf(Member(container, "Name"));
  if (names.name.starts_with('/')) names.name.erase(0, 1);
  names.image = TextOf(Member(config, "Image"));
  return names;
}

ContainerNames ParseContainerList(std::string_view text, std::string_view id) {
  if (text.find(id) == text.npos) return {};
  for (const Json& container : Parse(text)) {
    const Json& names = Member(container, "names");
    if (TextOf(Member(container, "id")) != id || !names.is_array() || names.empty()) continue;
    // It is JSON in a string.
    const Json& metadata = Member(container, "metadata");
    const Json details = Parse(metadata.is_string() ? metadata.get<std::string>() : "");
    return {.name = TextOf(names.front()), .image = TextOf(Member(details, "image-name"))};
  }
  return {};
}

ContainerNames ReadContainerNames(const std::string& id, std::optional<uid_t> owner) {
  if (owner) return ReadRootless(id, *owner);
  const RuntimeFiles files(Caller{.uid = 0, .gid = 0});
  ContainerNames names = files.FromCrio(id);
  for (const char* state : {"/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd",
                            "/var/snap/microk8s/common/run/containerd"}) {
    if (names.name.empty()) names = files.FromContainerd(state, id);
  }
  if (names.name.empty())
    names = files.FromDocker("/etc/docker/daemon.json", "/var/lib/docker", id);
  if (names.name.empty()) names = files.FromPodman("/var/lib/containers/storage", id);
  return names;
}

}  // namespace tracerd::inline labels
