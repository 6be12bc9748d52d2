// A tracing program as libbpf relocated it for this kernel. Relocating reads the kernel's whole BTF
// and takes longer than a listing does; loading the result again takes a millisecond, and unlike a
// program that stays loaded it leaves nothing in the kernel meanwhile.
#pragma once

#include <linux/bpf.h>

#include <string>
#include <vector>

#include "lib/base/fd.h"

struct bpf_object;
struct bpf_program;

namespace tracerd::sources::attachments {

class ProgramImage {
 public:
  // Copies a loaded iterator program. It must use no maps, and call no function except one
  // `callback`.
  static StatusOr<ProgramImage> Capture(const bpf_object* object, const bpf_program* program,
                                        const char* callback);

  StatusOr<Fd> Load() const;

 private:
  std::string name_;
  std::vector<bpf_insn> instructions_;
  uint32_t attach_btf_id_ = 0;
  // Only for a program with a callback, which the verifier will not take without its types.
  std::string types_;
  std::vector<bpf_func_info> functions_;
};

}  // namespace tracerd::sources::attachments
