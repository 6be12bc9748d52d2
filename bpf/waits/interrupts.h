// Keeps track of what each CPU is handling, so that a wakeup is not blamed on the task that a timer
// or a device happened to interrupt.
#pragma once

#include "bpf/waits/causes.h"

#define ON_CPU(name, tracepoint, statement)                                     \
  SEC("raw_tp/" tracepoint) int name(struct bpf_raw_tracepoint_args* context) { \
    struct cpu_state* cpu = this_cpu();                                         \
    if (cpu) statement;                                                         \
    return 0;                                                                   \
  }

static __always_inline void leave_softirq(struct cpu_state* cpu) {
  if (cpu->softirq == NET_RX_SOFTIRQ + 1) cpu->sender = cpu->socket = 0;
  cpu->softirq = 0;
}

// Loopback and veth pass a packet on at once, in a softirq on the sender's CPU.
static __always_inline void note_sender(struct cpu_state* cpu) {
  if (!cpu->softirq && !cpu->in_timer && !cpu->in_interrupt) cpu->sender = bpf_get_current_task();
}

ON_CPU(tracerd_timer, "hrtimer_expire_entry", cpu->in_timer = 1)
ON_CPU(tracerd_timed, "hrtimer_expire_exit", cpu->in_timer = 0)
ON_CPU(tracerd_irq, "irq_handler_entry", cpu->in_interrupt = 1)
ON_CPU(tracerd_irq_end, "irq_handler_exit", cpu->in_interrupt = 0)
ON_CPU(tracerd_soft, "softirq_entry", cpu->softirq = context->args[0] + 1)
ON_CPU(tracerd_softend, "softirq_exit", leave_softirq(cpu))
ON_CPU(tracerd_sent, "netif_rx", note_sender(cpu))
ON_CPU(tracerd_packet, "netif_receive_skb", cpu->socket = 0)
ON_CPU(tracerd_segment, "tcp_probe", cpu->socket = context->args[0])
