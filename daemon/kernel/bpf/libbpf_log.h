// libbpf writes to stderr unless it is told otherwise.
#pragma once

namespace tracerd::inline bpf {

// Sends libbpf's warnings to the log, at debug level since some come from attempts that are
// expected to fail. Call it before any use of libbpf.
void RouteLibbpfLog();

}  // namespace tracerd::inline bpf
