// The programs that time and count calls. The verifier drops whatever the settings turn off.
//
// There are no loops: Linux 6.1 refuses one that the compiler has laid out with a fall-through
// for its back edge. No function is global, since the daemon loads copies without their BTF.
#include "bpf/calls/pairing.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Probe programs return 0, so that the kernel writes no record of the hit.
SEC("kprobe")
int tracerd_hit(struct probe_registers* registers) {
  struct hit hit;
  if (!begin_hit(&hit, registers, registers->sp)) return 0;
  struct call_site site = {.is_entry = 1};
  if (!settings.one_site) {
    const __u64 key = settings.user ? copy_number() << 12 | (registers->ip & 0xfff) : registers->ip;
    const struct call_site* found = bpf_map_lookup_elem(&sites, &key);
    if (!found) return 0;
    site = *found;
  }
  const int by_instructions = settings.user && !settings.return_probes;
  if (site.is_entry) {
    const __u64 arguments[CALL_ARGUMENTS] = PROBE_ARGUMENTS(registers);
    const int wanted = state.enabled && is_on_wanted_cpu() && passes_filter(arguments);
    if (settings.count_only) {
      if (wanted) add_to_cell(site.function, 0, probe_return_address(registers, 0), 0, 0);
      return 0;
    }
    enter(&hit, site.function, by_instructions ? probe_return_address(registers, 1) : 0, wanted);
  }
  if (by_instructions && site.exit != 0 && !leave_by_instruction(&hit, registers) &&
      site.exit == 2) {
    count_orphan();
  }
  return 0;
}

SEC("kprobe")
int tracerd_return(struct probe_registers* registers) {
  struct hit hit;
  if (begin_hit(&hit, registers, registers->sp - PROBE_RETURN_POP)) {
    leave_by_probe(&hit, registers->ip, PROBE_RESULT(registers));
  }
  return 0;
}

// The next two are loaded again as fentry and fexit programs. They read their arguments as plain
// memory, so one text suits every signature. Both get the same context, which is on the stack.
// The verifier takes a difference of two pointers for a number, and that costs no helper call.
static __always_inline __u64 position_of(void* context) {
  __u64 position = (__u64)context;
  asm volatile("%0 -= %1" : "+r"(position) : "r"(&state));
  return position;
}

static __always_inline __u64 result_in(void* context) {
  __u64 address = 0, result = 0;
  bpf_probe_read_kernel(&address, sizeof(address), &context);
  address += function_at(copy_number())->slots * 8;
  bpf_probe_read_kernel(&result, sizeof(result), (void*)address);
  return result;
}

SEC("raw_tp")
int tracerd_fentry(void* context) {
  struct hit hit;
  if (!begin_hit(&hit, context, position_of(context))) return 0;
  __u64 arguments[CALL_ARGUMENTS] = {};
  if (settings.tests != 0) bpf_probe_read_kernel(arguments, sizeof(arguments), context);
  enter(&hit, copy_number(), 0, state.enabled && is_on_wanted_cpu() && passes_filter(arguments));
  return 0;
}

SEC("raw_tp")
int tracerd_fexit(void* context) {
  struct hit hit;
  if (!begin_hit(&hit, context, position_of(context))) return 0;
  leave_by_probe(&hit, 0, settings.each ? result_in(context) : 0);
  return 0;
}
