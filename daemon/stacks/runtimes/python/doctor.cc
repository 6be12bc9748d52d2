// What `tracerctl doctor` says about the capture of Python's frames.
#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/kernel/perf/sample_hook.h"
#include "daemon/source/catalog.h"
#include "daemon/stacks/sample_stacks.h"

namespace tracerd::inline stacks::python {
namespace {

std::vector<v1::Finding> CheckCapture(const Caller& /*caller*/) {
  std::vector<PerfEventRequest> events(1);
  RequestStacks({}, events.front().attr);
  RuntimeCapture capture;
  capture.set_hook(SampleHook::Create(events));
  const Status& status = capture.Prepare();
  if (status.ok()) return {};
  return {MakeFinding("python", v1::Finding::UNAVAILABLE,
                      "Python's functions cannot be named: " + MessageOf(status),
                      "let the daemon load BPF programs, on a kernel with CONFIG_DEBUG_INFO_BTF")};
}

const Registered<DoctorCheck> kCaptureCheck({.order = 62, .run = CheckCapture});

}  // namespace
}  // namespace tracerd::inline stacks::python
