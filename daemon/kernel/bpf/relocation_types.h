// Makes a BPF object quick to load. libbpf would read all of the kernel's BTF for each object, and
// search it for each type that the object names, which takes most of a short session's time. This
// gives it only those types, which are found once.
//
//   RelocationTypes types;
//   skeleton = name_bpf__open_opts(types.options());
//   RETURN_IF_ERROR(types.Prepare(skeleton->obj));     // and keep `types` until it has loaded
//
// It is not for objects that use the id of a kernel type.
#pragma once

#include <bpf/libbpf.h>

#include "lib/base/fd.h"

namespace tracerd::inline bpf {

class RelocationTypes {
 public:
  RelocationTypes();
  RelocationTypes(const RelocationTypes&) = delete;
  RelocationTypes& operator=(const RelocationTypes&) = delete;

  const bpf_object_open_opts* options() const { return &options_; }
  Status Prepare(const bpf_object* object) const;

 private:
  const Fd file_;
  const std::string path_;
  bpf_object_open_opts options_;
};

}  // namespace tracerd::inline bpf
