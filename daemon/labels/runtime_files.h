// Reads the names of a container from the files that its runtime keeps: those of containerd, CRI-O,
// Docker and Podman. They are there before the container's first process, and need no runtime that
// answers. A read can still block, as on a home folder on the network.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

namespace tracerd::inline labels {

// What is not known is empty.
struct ContainerNames {
  std::string name;
  std::string image;
  std::string pod_namespace;
  std::string pod;

  bool operator==(const ContainerNames&) const = default;
};

// A rootless container has an `owner`. Only that user's files are read then, with their rights.
ContainerNames ReadContainerNames(const std::string& id, std::optional<uid_t> owner);

// These take any bytes.

// A bundle's config.json.
ContainerNames ParseOciConfig(std::string_view text);
// Docker's config.v2.json.
ContainerNames ParseDockerConfig(std::string_view text);
// The containers.json of Podman's storage.
ContainerNames ParseContainerList(std::string_view text, std::string_view id);

}  // namespace tracerd::inline labels
