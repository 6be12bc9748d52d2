#include "client/commands/default_recording.h"

#include "client/cli/terminal.h"
#include "client/reports/annotate/local_files.h"

namespace tracerd::inline commands {

Option InputOption() {
  return {"input", 'i', "FILE",
          "the recording or perf.data; by default the newer of profile.tracer and perf.data"};
}

Arguments WithInputFirst(Arguments arguments) {
  std::string path = arguments.Text("input");
  if (!arguments.Has("input")) {
    if (!arguments.operands.empty()) return arguments;
    path =
        ModifiedNs("perf.data") > ModifiedNs(kDefaultRecording) ? "perf.data" : kDefaultRecording;
    if (ModifiedNs(path) == 0) return arguments;
    PrintNote("reading " + path);
  }
  arguments.operands.insert(arguments.operands.begin(), path);
  arguments.input_files = {path};
  return arguments;
}

}  // namespace tracerd::inline commands
