// What scripts/package makes. The scripts in tests/release/ do the work of the Release* tests.
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/rig/sanitizers.h"
#include "tests/support/sessions.h"
#include "tracerd/version.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

// For the project's scripts, which keep what they fetch in the real home.
ProcessOptions InCheckout() {
  const char* home = std::getenv("HOME");
  return {.env = {fmt::format("HOME={}", home != nullptr ? home : "/root")},
          .directory = SourcePath(""),
          .timeout = std::chrono::minutes(20)};
}

std::string Printed(const Args& command) {
  return std::string(Trim(OutputOf(command, InCheckout())));
}

void Passes(const Args& command) {
  const Outcome outcome = RunProgram(command, InCheckout());
  EXPECT_EQ(outcome.status, 0) << outcome;
}

std::string ArchiveIn(const std::string& folder) {
  return fmt::format("{}/tracerd-{}-linux-{}.tar.gz", folder, kVersion, Printed({"uname", "-m"}));
}

// One test, since making the archive takes most of its time.
TEST(HostArchive, RunsWhereItIsUnpackedAndNeedsOnlyAnOldGlibc) {
  SKIP_UNLESS(fs::equivalent(ProgramDirectory(), SourcePath("build")), "it is made of build/");
  SKIP_IF(DaemonIsSanitized(), "it is made only of the plain build");
  const TempDir out, place;
  ASSERT_NO_FATAL_FAILURE(
      Passes({"scripts/package", "--no-build", "--output", out.path(), "archive"}));
  OutputOf({"sha256sum", "--check", "SHA256SUMS"}, {.directory = out.path()});
  OutputOf({"tar", "-xf", ArchiveIn(out.path()), "-C", place.path(), "--strip-components=1"});
  EXPECT_LT(fs::file_size(ArchiveIn(out.path())), 25'000'000);

  const std::string list = Contents(place.Path("share/doc/tracerd/BUNDLED.txt"));
  const Args programs = {place.Path("sbin/tracerd"), place.Path("bin/tracerctl"),
                         place.Path("libexec/tracerd/tracerd-symbols")};
  Args files = programs;
  for (const auto& entry : fs::directory_iterator(place.Path("lib/tracerd"))) {
    files.push_back(entry.path());
    const std::string name = entry.path().filename();
    if (name != "libtracerd-glibc.so") EXPECT_THAT(list, HasSubstr(name));
  }
  EXPECT_THAT(Contents(place.Path("share/doc/tracerd/licences/libssl3")), HasSubstr("Apache"));
  const std::string versions = OutputOf(Args{"readelf", "--version-info"} + files);
  EXPECT_THAT(versions, HasSubstr("Name: GLIBC_2.28"));
  for (int minor = 29; minor < 50; ++minor) {
    EXPECT_EQ(versions.find(fmt::format("GLIBC_2.{}", minor)), std::string::npos) << minor;
  }
  for (const std::string& program : programs) {
    const std::string loaded =
        OutputOf({program}, {.env = {"LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1", "LD_BIND_NOW=1",
                                     "LD_PRELOAD=libcapstone.so.4 libdebuginfod.so.1 "
                                     "libmicrohttpd.so.12 libpfm.so.4"}});
    for (const std::string_view line : Lines(loaded)) {
      if (line.find(place.path()) != std::string_view::npos) continue;
      EXPECT_THAT(std::string(line),
                  testing::ContainsRegex("vdso|ld-linux|lib(c|m|dl|rt|pthread|resolv)\\.so"));
    }
  }

  // As when an NSS module brings the host's OpenSSL: neither copy may call the other.
  const Outcome beside =
      RunProgram({programs[0], "--version"},
                 {.env = {"LD_PRELOAD=libssl.so.3", "LD_BIND_NOW=1", "LD_DEBUG=bindings"}});
  int bindings = 0;
  for (const std::string_view line : Lines(beside.err)) {
    if (line.find("symbol `EVP_sha256'") == std::string_view::npos) continue;
    ++bindings;
    EXPECT_EQ(line.find(place.path()) == std::string_view::npos,
              line.find("libcrypto-tracerd") == std::string_view::npos)
        << line;
  }
  EXPECT_GT(bindings, 1);

  // The launcher's arguments are the build's daemon, and then the options.
  const Daemon daemon({.launcher = {"sh", "-c", R"(shift; exec "$0" "$@")", programs[0]}});
  const auto ctl = [&](const Args& args) {
    return OutputOf(Args{programs[1], "--socket", daemon.socket()} + args, {.user = kPlainUser});
  };
  EXPECT_EQ(fs::read_symlink(fmt::format("/proc/{}/exe", daemon.pid())), programs[0]);
  EXPECT_THAT(ctl({"doctor"}), HasSubstr("you are nobody"));
  EXPECT_THAT(ctl({"profile", "--", Workload("split_spin"), "300"}), HasSubstr("spin_heavy"));
  const std::string calls = ctl({"syscalls", "--", "sh", "-c", "kill -WINCH $$; cd /none; true"});
  EXPECT_THAT(calls, HasSubstr("ENOENT (No such file or directory)"));
  EXPECT_THAT(calls, HasSubstr("SIGWINCH"));
  // The parser of TOML throws, and so has the unwinder look for each frame's library.
  const Outcome wrong =
      RunProgram({programs[0], "--check-config", "--config", out.Write("wrong.toml", "[[\n")});
  EXPECT_EQ(wrong.status, 1) << wrong;
  EXPECT_THAT(wrong.err, HasSubstr("wrong.toml:1"));
}

TEST(HostDoctor, NamesEachCapabilityThatTheDaemonLacks) {
  const Daemon daemon({.launcher = {"setpriv", "--bounding-set=-syslog,-kill"}});
  std::vector<std::string> named;
  for (const Json& finding :
       RowsOfType(daemon.Ctl(kPlainUser, {"doctor", "--format", "json"}).out, "finding")) {
    if (finding.value("name", "").starts_with("CAP_")) named.push_back(finding["name"]);
  }
  EXPECT_THAT(named, testing::UnorderedElementsAre("CAP_SYSLOG", "CAP_KILL"));
}

// scripts/test --package has scripts/package put these here.
std::string Released(std::string_view name) {
  return SourcePath("build/dist/") + fmt::format(fmt::runtime(name), kVersion);
}

// The build's own needs Debian 12's glibc. Returns the program's name in `folder`.
std::string BuildStaticSpinner(const TempDir& folder) {
  Passes({"gcc", "-O2", "-g", "-static", "-I.", "tests/workloads/split_spin.c", "-o",
          folder.Path("split_spin")});
  return "split_spin";
}

struct Distribution {
  const char* debian;
  const char* kernel;
};

class ReleasePackageOnDebian : public testing::TestWithParam<Distribution> {};

TEST_P(ReleasePackageOnDebian, InstallsServesAndIsRemoved) {
  const TempDir out;
  Passes({"tests/guest/run", "-s", "-t", "900", "-o", out.path(), "-d", GetParam().debian, "-k",
          GetParam().kernel, "tests/release/debian.sh", Released("tracerd_{}_amd64.deb"),
          ArchiveIn(Released("")), "/out/" + BuildStaticSpinner(out)});
}

INSTANTIATE_TEST_SUITE_P(Each, ReleasePackageOnDebian,
                         testing::Values(Distribution{"11", "5.10"}, Distribution{"12", "6.1"},
                                         Distribution{"13", "6.12"}),
                         [](const auto& each) { return std::string(each.param.debian); });

TEST(ReleasePackage, TheArchiveProfilesUnderGlibc228) {
  const TempDir folder;
  const std::string conda = Printed({"scripts/fetch-conda", "sysroot_linux-64=2.28"});
  Passes({"unshare", "--mount", "tests/release/old-glibc.sh", ArchiveIn(Released("")),
          conda + "/x86_64-conda-linux-gnu/sysroot", folder.Path(BuildStaticSpinner(folder))});
}

TEST(ReleasePackage, RpmInstallsItIntoATreeAndRunsItsScripts) {
  Passes({"tests/guest/run", "-t", "900", "tests/release/rpm.sh",
          Released("tracerd-{}-1.x86_64.rpm"), Printed({"tests/guest/fetch-debian", "11"})});
}

TEST(ReleasePackage, AnUpgradeKeepsTheConfigAndTheRecordings) {
  Passes({"tests/guest/run", "-s", "-t", "900", "tests/release/upgrade.sh",
          Printed({"scripts/fetch-old-package", "759c00a"}), Released("tracerd_{}_amd64.deb"),
          "build/workloads/split_spin"});
}

// The verifier of Linux 6.1 can take a live branch for a dead one, and then removes it in silence.
TEST(ReleasePackage, Linux61KeepsAllTheBpfCodeThatANewerKernelDoes) {
  const auto kept_by = [](const char* kernel) {
    const TempDir out;
    Passes({"tests/guest/run", "-k", kernel, "-t", "900", "-o", out.path(),
            "tests/release/kept-lines.sh"});
    std::set<std::string> lines;
    std::istringstream text(Contents(out.Path("lines")));
    for (std::string line; std::getline(text, line);) lines.insert(line);
    return lines;
  };
  std::set<std::string> removed = kept_by("6.12");
  ASSERT_THAT(removed, testing::Contains(HasSubstr("why: tracerd_waking: ")));
  for (const std::string& line : kept_by("6.1")) removed.erase(line);
  EXPECT_THAT(removed, testing::IsEmpty());
}

std::string FetchClusterTools() {
  return Printed({"scripts/fetch-conda", "kubernetes-helm", "etcd", "kubernetes-server=1.30",
                  "kubernetes-client=1.30", "prometheus"});
}

TEST(ReleasePackage, AnApiServerAcceptsTheChartAndPrometheusFindsItsPod) {
  Passes({"unshare", "--net", "tests/release/chart.sh", Released("tracerd-{}.tgz"),
          FetchClusterTools()});
}

TEST(ReleasePackage, TheImageKnowsPodsByNameAndSplitsTheirShares) {
  const TempDir out;
  out.Write("chart.yaml", Printed({FetchClusterTools() + "/bin/helm", "template", "tracerd",
                                   Released("tracerd-{}.tgz"), "--kube-version=1.30.0",
                                   "--values=tests/release/values.yaml"}));
  const Outcome outcome =
      RunProgram({"tests/guest/run", "-c", "1", "-t", "1100", "-o", out.path(),
                  "tests/release/pods.sh", Printed({"scripts/fetch-containerd"}),
                  Printed({"scripts/fetch-conda", "kubernetes-node=1.30"}),
                  Released("tracerd-{}-amd64.oci.tar")},
                 InCheckout());
  ASSERT_EQ(outcome.status, 0) << outcome << Contents(out.Path("kubelet.log"))
                               << Contents(out.Path("pods.log"));

  for (const char* missing : {"CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_SYSLOG", "host's processes",
                              "/etc/passwd", "/run/tracerd"}) {
    EXPECT_THAT(Contents(out.Path("bare.txt")), HasSubstr(missing));
    EXPECT_THAT(Contents(out.Path("doctor.txt")), Not(HasSubstr(missing)));
  }

  std::map<Json, double> samples;
  for (const Json& group : RowsOfType(Contents(out.Path("pods.json")), "group")) {
    if (group["by"]["container"] == "app") samples[group["by"]["pod"]] = group["total_samples"];
  }
  // A static pod is named after its node too.
  const double heavy = samples["shop/heavy-guest"], light = samples["shop/light-guest"];
  EXPECT_NEAR(heavy / (heavy + light), 0.75, 0.03);
  fmt::print("The pods have {} and {} samples.\n", heavy, light);

  const std::string profile = Contents(out.Path("heavy.json"));
  EXPECT_THAT(profile, HasSubstr("price_the_cart"));
  for (const Json& sample : RowsOfType(profile, "sample")) {
    EXPECT_EQ(sample["labels"]["pod"], "heavy-guest");
    EXPECT_EQ(sample["labels"]["image"], "localhost/shop:1");
  }
}

}  // namespace
}  // namespace tracerd::rig
