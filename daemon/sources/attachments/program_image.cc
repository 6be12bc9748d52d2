#include "daemon/sources/attachments/program_image.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "daemon/kernel/bpf/libbpf_calls.h"

namespace tracerd::sources::attachments {

StatusOr<ProgramImage> ProgramImage::Capture(const bpf_object* object, const bpf_program* program,
                                             const char* callback) {
  bpf_prog_info info{};
  if (!ReadBpfInfo(bpf_program__fd(program), info) || info.attach_btf_id == 0) {
    return Unsupported("this kernel does not say what a program was loaded for");
  }
  ProgramImage image;
  image.name_ = bpf_program__name(program);
  image.attach_btf_id_ = info.attach_btf_id;
  const bpf_insn* code = bpf_program__insns(program);
  image.instructions_.assign(code, code + bpf_program__insn_cnt(program));

  for (uint32_t i = 0; i < image.instructions_.size(); ++i) {
    if (code[i].code != (BPF_LD | BPF_IMM | BPF_DW) || code[i].src_reg != BPF_PSEUDO_FUNC) continue;
    const btf* types = bpf_object__btf(object);
    const auto type_of = [&](const char* function) {
      return static_cast<uint32_t>(btf__find_by_name_kind(types, function, BTF_KIND_FUNC));
    };
    image.functions_ = {{0, type_of(image.name_.c_str())},
                        {i + 1 + code[i].imm, type_of(callback)}};
    __u32 size = 0;
    const void* bytes = btf__raw_data(types, &size);
    if (bytes == nullptr) return Failed("libbpf gave no BTF for {}", image.name_);
    image.types_.assign(static_cast<const char*>(bytes), size);
  }
  return image;
}

StatusOr<Fd> ProgramImage::Load() const {
  bpf_prog_load_opts options;
  ClearBpfOptions(options);
  options.expected_attach_type = BPF_TRACE_ITER;
  options.attach_btf_id = attach_btf_id_;
  const Fd types(types_.empty() ? -1 : bpf_btf_load(types_.data(), types_.size(), nullptr));
  if (types.valid()) {
    options.prog_btf_fd = types.get();
    options.func_info = functions_.data();
    options.func_info_cnt = functions_.size();
    options.func_info_rec_size = sizeof(bpf_func_info);
  }
  Fd program(bpf_prog_load(BPF_PROG_TYPE_TRACING, name_.c_str(), kBpfLicense, instructions_.data(),
                           instructions_.size(), &options));
  if (!program.valid()) return ErrnoError(errno, "cannot load {}", name_);
  return program;
}

}  // namespace tracerd::sources::attachments
