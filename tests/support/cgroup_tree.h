// Cgroups named as systemd and the container runtimes name theirs, and those runtimes' files.
#pragma once

#include <string>
#include <vector>

#include "tests/rig/rig.h"

namespace tracerd::rig {

// A slice of its own in the cgroup v2 hierarchy. Destroy it after the processes in it.
class CgroupTree {
 public:
  CgroupTree();
  CgroupTree(const CgroupTree&) = delete;
  CgroupTree& operator=(const CgroupTree&) = delete;
  ~CgroupTree();

  // Makes the cgroup, with those above it, and gives its folder.
  std::string Make(const std::string& path) const;
  // A line of shell that moves the shell there.
  std::string Enter(const std::string& path) const;
  // `command`, to be started by root: it moves there, and then becomes `user`.
  Args In(const std::string& path, const Args& command, const User& user = kRoot) const;
  void Remove(const std::string& path) const;

 private:
  std::string root_;
};

// 64 of this digit.
std::string ContainerId(char digit);

// These write a runtime's file below `root`, which is the daemon's containers_root, and give the
// container's path in a CgroupTree.
std::string AddDockerContainer(const TempDir& root, char id, const std::string& name);
std::string AddPodContainer(const TempDir& root, char id, const std::string& space,
                            const std::string& pod);
// It is kPlainUser's, and only the owner of its file may read that.
std::string AddRootlessContainer(const TempDir& root, char id, const std::string& name,
                                 const User& file_owner = kPlainUser);

}  // namespace tracerd::rig
