#include "client/commands/probe_options.h"

#include "lib/base/text.h"

namespace tracerd::inline commands {

Option MaxOverheadOption() {
  return {"max-overhead", 0, "PERCENT",
          "detach the hottest user probes past this share of the target's CPU time (default 25%, "
          "and none for a COMMAND)"};
}

Status ApplyMaxOverhead(const Arguments& arguments, v1::SessionSpec& spec) {
  if (!arguments.Has("max-overhead")) return OkStatus();
  const std::string given = Lowercase(Trim(arguments.Text("max-overhead")));
  const std::string_view number =
      std::string_view(given).substr(0, given.size() - given.ends_with('%'));
  const uint32_t percent = given == "none" ? 100 : ParseInteger<uint32_t>(number).value_or(0);
  if (percent < 1 || percent > 100) {
    return Invalid("--max-overhead takes a whole percentage from 1% to 100%, or none; not '{}'",
                   Printable(given));
  }
  spec.set_max_overhead_percent(percent);
  return OkStatus();
}

}  // namespace tracerd::inline commands
