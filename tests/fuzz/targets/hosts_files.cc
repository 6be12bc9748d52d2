// The file of --host @FILE.
#include <set>

#include "client/connection/tls.h"
#include "lib/base/text.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

bool ReadHosts(std::string_view input) {
  const MemoryFile file(input);
  const auto hosts = RemoteHosts({.options = {{"host", "@" + file.path()}}});
  if (!hosts.ok()) return false;
  std::set<std::string> addresses;
  for (const RemoteHost& host : *hosts) {
    RequirePrintable(host.label);
    Require(addresses.insert(Lowercase(host.address())).second, "no host comes twice");
  }
  return true;
}

Seeds HostSeeds() { return {"web1\nWEB1:9470 # again\r\n[::1]:1, 10.0.0.1\n"}; }

const Registered<Parser> kHosts(
    {.target = "session_specs", .name = "hosts", .seeds = HostSeeds, .run = ReadHosts});

}  // namespace
}  // namespace tracerd::fuzz
