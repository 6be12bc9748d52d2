#include "tests/support/cgroup_tree.h"

#include <unistd.h>

#include <filesystem>

#include "daemon/host/cgroups.h"
#include "daemon/policy/directory.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;

void RemoveTree(const std::string& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory()) RemoveTree(entry.path());
  }
  EXPECT_TRUE(WaitUntil([&] { return rmdir(folder.c_str()) == 0; })) << folder;
}

}  // namespace

CgroupTree::CgroupTree()
    : root_(fmt::format("{}/tracerd_test_{}.slice", CgroupMount().value_or(""), getpid())) {
  Make("");
}

CgroupTree::~CgroupTree() { RemoveTree(root_); }

std::string CgroupTree::Make(const std::string& path) const {
  fs::create_directories(root_ + "/" + path);
  return root_ + "/" + path;
}

std::string CgroupTree::Enter(const std::string& path) const {
  return fmt::format("echo $$ >'{}/cgroup.procs'; ", Make(path));
}

Args CgroupTree::In(const std::string& path, const Args& command, const User& user) const {
  const std::string become =
      user.uid == 0 ? "" : fmt::format("setpriv --reuid={0} --regid={0} --clear-groups", user.uid);
  Args all = {"sh", "-c", fmt::format("{}exec {} \"$@\"", Enter(path), become), "sh"};
  all.insert(all.end(), command.begin(), command.end());
  return all;
}

void CgroupTree::Remove(const std::string& path) const { RemoveTree(root_ + "/" + path); }

std::string ContainerId(char digit) { return std::string(64, digit); }

std::string AddDockerContainer(const TempDir& root, char id, const std::string& name) {
  root.Write(fmt::format("var/lib/docker/containers/{}/config.v2.json", ContainerId(id)),
             Json{{"Name", "/" + name}, {"Config", {{"Image", "debian:12"}}}}.dump(), 0600);
  return fmt::format("docker-{}.scope", ContainerId(id));
}

std::string AddPodContainer(const TempDir& root, char id, const std::string& space,
                            const std::string& pod) {
  const Json annotations = {{"io.kubernetes.cri.container-name", "app"},
                            {"io.kubernetes.cri.image-name", "python:3"},
                            {"io.kubernetes.cri.sandbox-namespace", space},
                            {"io.kubernetes.cri.sandbox-name", pod}};
  root.Write(fmt::format("run/containerd/io.containerd.runtime.v2.task/k8s.io/{}/config.json",
                         ContainerId(id)),
             Json{{"annotations", annotations}}.dump());
  return fmt::format("kubepods.slice/kubepods-pod{}.slice/cri-containerd-{}.scope",
                     std::string(32, id), ContainerId(id));
}

std::string AddRootlessContainer(const TempDir& root, char id, const std::string& name,
                                 const User& file_owner) {
  const Json container = {{"id", ContainerId(id)},
                          {"names", Json::array({name})},
                          {"metadata", Json{{"image-name", "alpine:3"}}.dump()}};
  const std::string file =
      root.Write(LookUpHome(kPlainUser.uid).substr(1) +
                     "/.local/share/containers/storage/overlay-containers/containers.json",
                 Json::array({container}).dump(), 0600);
  EXPECT_EQ(chown(file.c_str(), file_owner.uid, file_owner.uid), 0);
  return fmt::format("user@{}.service/user.slice/libpod-{}.scope/container", kPlainUser.uid,
                     ContainerId(id));
}

}  // namespace tracerd::rig
