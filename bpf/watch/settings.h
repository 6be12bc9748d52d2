// What the parts of bpf/watch.bpf.c have in common.
#pragma once

#include "bpf/channel/records.h"
#include "bpf/limit.h"
#include "bpf/watch.h"

struct watch_settings settings = {};

static __always_inline int wants(enum watch_kind kind) {
  return (settings.kinds >> kind & 1) && is_on_target_cpu();
}
