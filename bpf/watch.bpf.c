// The events of `watch exec`, `watch tcp` and `watch signal`. The daemon loads only the programs
// of one of them.
#include "bpf/watch/processes.h"
#include "bpf/watch/signals.h"
#include "bpf/watch/tcp.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
