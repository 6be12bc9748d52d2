// The programs that time and count calls. The verifier drops whatever the settings turn off.
//
// There are no loops: Linux 6.1 refuses one that the compiler has laid out with a fall-through
// for its back edge. No function is global, since the daemon loads copies without their BTF.
#include "bpf/calls/pairing.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Probe programs return 0, so that the kernel writes no record of the hit.
SEC("kprobe")
int tracerd_hit(struct probe_registers* registers) {
  struct call_site site = {.is_entry = 1, .cost_ns = settings.one_site_cost_ns};
  if (!settings.one_site) {
    const __u64 event = copy_number() & ((1 << CALL_PLANTING_SHIFT) - 1);
    const __u64 key = settings.user ? event << 12 | (registers->ip & 0xfff) : registers->ip;
    const struct call_site* found = bpf_map_lookup_elem(&sites, &key);
    if (!found) return 0;
    site = *found;
  }
  // Count every hit, since a thread that is not being timed pays for the trap too.
  if (settings.user && copy_number() >> CALL_PLANTING_SHIFT == (__u16)state.planting) {
    __sync_fetch_and_add(&state.hits[site.index % CALL_COUNTED_SITES], 1);
  }
  struct hit hit;
  if (!begin_hit(&hit, registers, registers->sp)) return 0;
  if (site.is_entry) {
    const __u64 arguments[CALL_ARGUMENTS] = PROBE_ARGUMENTS(registers);
    const int wanted = state.enabled && is_on_wanted_cpu() && passes_filter(arguments);
    if (settings.count_only) {
      const int by_pid = settings.grouping == CALL_BY_PID;
      if (!wanted) return 0;
      add_to_cell(site.function, by_pid ? hit.ids >> 32 : 0,
                  by_pid ? 0 : probe_return_address(registers, 0), 0, 0);
      return 0;
    }
    enter(&hit, site.function, ends_by_instructions() ? probe_return_address(registers, 1) : 0,
          wanted);
  }
  const int is_sure = site.exit == CALL_SURE_EXIT;
  if (ends_by_instructions() && site.exit != 0 && !leave_by_instruction(&hit, registers, is_sure) &&
      is_sure) {
    count_orphan();
  }
  if (hit.clock) hit.clock->cost_ns += site.cost_ns;
  return 0;
}

SEC("kprobe")
int tracerd_return(struct probe_registers* registers) {
  struct hit hit;
  if (!begin_hit(&hit, registers, registers->sp - PROBE_RETURN_POP)) return 0;
  leave_by_probe(&hit, registers->ip, PROBE_RESULT(registers));
  if (hit.clock) hit.clock->cost_ns += settings.return_cost_ns;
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
