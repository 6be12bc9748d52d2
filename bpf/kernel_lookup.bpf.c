// Asks the kernel about its own symbols. These are attached to nothing: the daemon runs them.
#include "bpf/kernel_lookup.h"

#include "bpf/kernel_types.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct kernel_bounds bounds = {};
__u64 address = 0;
char text[KERNEL_LOOKUP_TEXT_BYTES] = {};

// The helper leaves 0 if the symbol is missing, or if /proc/kallsyms would hide its address.
#define LOOK_UP(name, result) bpf_kallsyms_lookup_name(name, sizeof(name), 0, result)

SEC("syscall")
int tracerd_bounds(void* context) {
  LOOK_UP("_stext", &bounds.text_start);
  LOOK_UP("_etext", &bounds.text_end);
  LOOK_UP("_end", &bounds.image_end);
  return 0;
}

SEC("syscall")
int tracerd_symbol(void* context) {
  static const char format[] = "%pS";
  return bpf_snprintf(text, sizeof(text), format, &address, sizeof(address)) > 0;
}
