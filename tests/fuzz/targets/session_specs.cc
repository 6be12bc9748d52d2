// What sets a session or the daemon up: specs in TOML and on the wire, the config, a Host header.
#include <google/protobuf/stubs/logging.h>

#include "daemon/service/config.h"
#include "lib/analysis/memory/memory_sample.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/http/loopback.h"
#include "lib/spec/session_spec.h"
#include "lib/spec/toml.h"
#include "lib/spec/trace_options.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"
#include "tests/rig/files.h"

namespace tracerd::fuzz {
namespace {

constexpr std::string_view kTomlWords =
    R"([ ] [[ ]] { } = , . " ' """ ''' # \u00e9 \U0010ffff true 0x7f 1_000 -1 1e3 inf )"
    R"(9223372036854775807 1979-05-27T07:32:00Z "1.5h" "16M" sources target buffers per_cpu )"
    "snapshots counters samples events select functions latency calls memory attachments keep "
    "keep_bytes interval period trigger sessions limits access remote identities http listen";

template <typename Message>
void RequireRoundTrip(const Message& message) {
  const std::string text = ToToml(message);
  Message again;
  RequireOk(ParseToml(text, "again.toml", again).status());
  RequireSame(again.SerializeAsString(), message.SerializeAsString());
}

bool CheckSpec(const v1::SessionSpec& spec) {
  RequirePrintable(DescribeTarget(spec.target()));
  for (const v1::SourceSpec& source : spec.sources()) {
    RequirePrintable(MessageOf(ParseTraceOptions(source.events().options()).status()));
    Require(!SourceKindName(source).empty(), "every source has a kind's name");
  }
  const Status status = CheckSessionSpec(spec);
  RequirePrintable(MessageOf(status));
  if (!status.ok()) return false;
  // It names the folder of the session's snapshots.
  Require(spec.name().find_first_of("/.") == std::string::npos, "a name is no path");
  return true;
}

bool ReadTomlSpec(std::string_view input) {
  v1::SessionSpec spec;
  const Status status = ParseToml(input, "spec.toml", spec).status();
  RequirePrintable(MessageOf(status));
  Require(status.ok() || MessageOf(status).starts_with("spec.toml:"), "an error names its file");
  if (!status.ok()) return false;
  RequireRoundTrip(spec);
  return CheckSpec(spec);
}

Seeds TomlSpecSeeds() {
  return {R"(name = "all"
keep = "2m"
keep_bytes = "16M"
target = { pids = [1, 2], cpus = 0, command = ["a\tb", 'c'] }
[[buffers.per_cpu]]
cpu = 1
size = 4096
[[sources]]
trigger = true
latency = { functions = "vfs_read", slower_than = "1m30s" }
[[sources]]
[sources.events]
options = ["noirq-info"]
select = [{ name = "sched:*", filter = """pid > 1""" }]
)",
          "duration = \"1.5s\"\n[[sources]]\nsamples.frequency = 99 # Hz\n",
          "target.unit = 'a'\nsources = [{counters = {}}, {memory = {period = 0x10}}]\n"};
}

bool ReadWireSpec(std::string_view input) {
  const google::protobuf::LogSilencer invalid_utf8_is_expected;
  v1::SessionSpec spec;
  if (!spec.ParseFromArray(input.data(), static_cast<int>(input.size()))) return false;
  v1::SessionSpec known = spec;
  known.DiscardUnknownFields();
  Require(CheckNoUnknownFields(spec).ok() == (known.ByteSizeLong() == spec.ByteSizeLong()),
          "exactly the specs with an unknown field are refused");
  // What `session show` prints. It reads back unless a number is beyond TOML's 63 bits.
  v1::SessionSpec shown;
  if (ParseToml(ToToml(spec), "shown.toml", shown).ok()) RequireRoundTrip(shown);
  return CheckSpec(spec);
}

Seeds WireSpecSeeds() {
  Seeds seeds;
  for (const std::string& text : TomlSpecSeeds()) {
    v1::SessionSpec spec;
    RequireOk(ParseToml(text, "seed.toml", spec).status());
    seeds.push_back(spec.SerializeAsString());
  }
  return seeds;
}

void MutateWireSpec(std::string& input, Mutator& mutator) {
  const google::protobuf::LogSilencer invalid_utf8_is_expected;
  v1::SessionSpec spec;
  if (mutator.OneIn(4) || !spec.ParseFromString(input)) return mutator.MutateBytes(input);
  mutator.MutateMessage(spec);
  input = spec.SerializeAsString();
}

// Checking such a config opens the files that it names, or asks the name service.
bool ReachesOutside(const config::Config& config) {
  const auto names_files = [](const auto& tls) {
    return !(tls.cert() + tls.key() + tls.ca()).empty();
  };
  return names_files(config.remote()) || names_files(config.http()) ||
         !config.http().token_file().empty() ||
         std::ranges::any_of(config.remote().identities(),
                             [](const config::Identity& one) { return !one.user().empty(); });
}

bool ReadConfig(std::string_view input) {
  config::Config parsed;
  if (!ParseToml(input, "config.toml", parsed).ok()) return false;
  RequireRoundTrip(parsed);
  if (ReachesOutside(parsed)) return false;
  const StatusOr<config::Config> config = LoadConfig(MemoryFile(input).path());
  RequirePrintable(MessageOf(config.status()));
  if (!config.ok()) return false;
  Require(config->remote().listen().empty(), "TCP is never served without a certificate");
  const std::string& http = config->http().listen();
  Require(http.empty() || NamesLoopback(http), "plain HTTP is served only on loopback");
  Require(LogLevelOf(*config) <= LogLevel::kError, "the log level is one that exists");
  Require(LimitsOf(*config, 1024).total[static_cast<size_t>(Resource::kFds)] < 1024,
          "the quota of fds is within the process's limit");
  return true;
}

Seeds ConfigSeeds() {
  return {rig::Contents(rig::SourcePath("packaging/tracerd.toml")), R"(log_level = "debug"
debug_directories = ["/a"]
access = { host = ["root", "@tracer"], own = "*" }
limits.own.sessions = 2
limits.total.fds = 100000
http.listen = "127.0.0.1:9470"
[[remote.identities]]
name = "fleet"
scope = "metrics"
[[sessions]]
name = "cpu"
publish = true
sources = [{ counters = {} }, { calls.functions = "f" }]
)"};
}

bool ReadAmounts(std::string_view input) {
  const StatusOr<uint64_t> bytes = ParseSize(input);
  Require(!bytes.ok() || ParseSize(ExactSize(*bytes)) == bytes, "a size reads back");
  const StatusOr<uint64_t> ns = ParseDurationNs(input);
  Require(!ns.ok() || ParseDurationNs(ExactDuration(*ns)) == ns, "a time reads back");
  const auto cpus = ParseCpuList(input);
  Require(!cpus.ok() || std::ranges::adjacent_find(*cpus, std::greater_equal()) == cpus->end(),
          "CPUs are sorted, without repeats");
  const StatusOr<AddressRange> range = AddressRange::Parse(input);
  Require(!range.ok() || range->start < range->end, "a range is not empty");
  return bytes.ok() || ns.ok() || cpus.ok() || range.ok();
}

Seeds AmountSeeds() { return {"1.5 MiB", "1m30.5s", "0,2-5", "0x7f0000+4G", "1000-2000"}; }

bool ReadHostHeader(std::string_view input) {
  if (!NamesLoopback(input)) return false;
  const std::string host = Lowercase(input);
  const std::string_view rest =
      std::string_view(host).substr(host.starts_with("localhost") ? 9 : 0);
  Require(rest.find_first_not_of(host.starts_with('[') ? "[]0123456789abcdef.:" : "0123456789.:") ==
              rest.npos,
          "no name but localhost is loopback");
  return true;
}

Seeds HttpSeeds() { return {"localhost:9471", "127.0.0.1", "[::1]:80", "[::ffff:127.0.0.2]"}; }

const Registered<Parser> kToml({.target = "session_specs",
                                .name = "toml_specs",
                                .seeds = TomlSpecSeeds,
                                .words = kTomlWords,
                                .run = ReadTomlSpec});
const Registered<Parser> kWire({.target = "session_specs",
                                .name = "wire_specs",
                                .seeds = WireSpecSeeds,
                                .run = ReadWireSpec,
                                .mutate = MutateWireSpec});
const Registered<Parser> kConfig({.target = "session_specs",
                                  .name = "config",
                                  .seeds = ConfigSeeds,
                                  .words = kTomlWords,
                                  .run = ReadConfig});
const Registered<Parser> kAmounts({.target = "session_specs",
                                   .name = "amounts",
                                   .seeds = AmountSeeds,
                                   .words = "T KiB d min µs ns 0x 18446744073709551615",
                                   .run = ReadAmounts});
const Registered<Parser> kHttp(
    {.target = "session_specs", .name = "http", .seeds = HttpSeeds, .run = ReadHostHeader});

}  // namespace
}  // namespace tracerd::fuzz
