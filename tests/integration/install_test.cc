// What `cmake --install` and the Debian package hold. systemd_test.cc installs the package.
#include <filesystem>

#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/rig/sanitizers.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(HostPackage, LintianFindsNoErrors) {
  SKIP_IF(DaemonIsSanitized(), "the package is made only of the plain build");
  const std::string package = ProgramDirectory() + "/tracerd.deb";
  ASSERT_TRUE(std::filesystem::exists(package)) << "run packaging/build-deb first";
  const Outcome outcome = RunProgram({"lintian", "--allow-root", "--fail-on", "error", package},
                                     {.timeout = std::chrono::seconds(170)});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

// Installed under a prefix of its own.
class HostInstall : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    prefix_ = new TempDir;
    // Naming the component keeps the manifest of a real installation from being replaced.
    Must({"cmake", "--install", ProgramDirectory(), "--prefix", prefix_->path(), "--component",
          "Unspecified"});
    std::filesystem::remove(ProgramDirectory() + "/install_manifest_Unspecified.txt");
  }
  static void TearDownTestSuite() { delete prefix_; }

  static std::string Must(const Args& command) {
    const Outcome outcome = RunProgram(
        command, {.env = {fmt::format("PATH={0}/bin:{0}/sbin:/usr/bin:/bin", prefix_->path())}});
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.err, "");
    return outcome.out;
  }

  static std::string BashOffers(const std::string& line) {
    constexpr char kScript[] = R"(
      source /usr/share/bash-completion/bash_completion
      source "$0"
      COMP_LINE=$1 COMP_POINT=${#1}
      read -ra COMP_WORDS <<<"$1"
      [[ $1 == *' ' ]] && COMP_WORDS+=('')
      COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
      _tracerctl "${COMP_WORDS[0]}"
      echo -n "${COMPREPLY[*]}")";
    return Must({"bash", "-c", kScript,
                 prefix_->Path("share/bash-completion/completions/tracerctl"), line});
  }

  // The line as it stands after a tab in a real terminal.
  static std::string ZshCompletes(const std::string& line) {
    constexpr char kScript[] = R"(
      zmodload zsh/zpty
      zpty shell zsh -f
      zpty -w shell "fpath=($0 \$fpath); autoload compinit; compinit -uD; echo READY\$?"
      zpty -r shell seen '*READY0*'
      zpty -w shell 'show() { zle expand-or-complete; BUFFER="echo GOT\$?,${(q)BUFFER},END\$?"; }'
      zpty -w shell 'zle -N show; bindkey @ show'
      zpty -w shell "$1@"
      zpty -r shell seen '*END0*'
      zpty -d shell
      print -rn -- "${${seen##*GOT0,}%%(| ),END0*}")";
    return Must({"zsh", "-fc", kScript, prefix_->Path("share/zsh/site-functions"), line});
  }

  static inline TempDir* prefix_ = nullptr;
};

TEST_F(HostInstall, TheUnitNamesThePrefix) {
  const std::string unit = prefix_->Path("lib/systemd/system/tracerd.service");
  EXPECT_THAT(Contents(unit), HasSubstr("ExecStart=" + prefix_->Path("sbin/tracerd")));
  EXPECT_THAT(Contents(unit), Not(HasSubstr("/usr/sbin")));
}

TEST_F(HostInstall, ManPagesHoldEveryOptionOfTheHelp) {
  const auto expect_options = [](const std::string& help, const std::string& page) {
    for (const std::string_view line : Split(help, '\n')) {
      if (!Trim(line).starts_with('-')) continue;
      EXPECT_THAT(page, HasSubstr(std::string(Trim(line).substr(0, Trim(line).find("  ")))));
    }
  };
  const auto render = [](const std::string& page) {
    return Must({"man", "--warnings", "-E", "ascii", "-l", prefix_->Path("share/man/" + page)});
  };
  expect_options(Must({prefix_->Path("sbin/tracerd"), "--help"}), render("man8/tracerd.8"));
  const std::string page = render("man1/tracerctl.1");
  const std::string verbs = BashOffers("tracerctl ");
  EXPECT_THAT(verbs, HasSubstr("profile"));
  for (const std::string_view verb : Split(verbs, ' ')) {
    EXPECT_THAT(page, HasSubstr(fmt::format("tracerctl {} [OPTIONS]", verb)));
    expect_options(Must({prefix_->Path("bin/tracerctl"), std::string(verb), "--help"}), page);
  }
}

TEST_F(HostInstall, BashCompletesVerbsOptionsAndValues) {
  EXPECT_EQ(BashOffers("tracerctl --socket top pro"), "profile");
  EXPECT_EQ(BashOffers("tracerctl profile --off"), "--off-cpu");
  EXPECT_EQ(BashOffers("tracerctl profile -a --format fol"), "folded");
  EXPECT_EQ(BashOffers("tracerctl session s"), "snapshot stop");
  EXPECT_EQ(BashOffers("tracerd --ch"), "--check-config");
}

TEST_F(HostInstall, ZshCompletesVerbsOptionsAndValues) {
  EXPECT_EQ(ZshCompletes("tracerctl --socket top pro"), "tracerctl --socket top profile");
  EXPECT_EQ(ZshCompletes("tracerctl profile --format fol"), "tracerctl profile --format folded");
  EXPECT_EQ(ZshCompletes("tracerctl session sn"), "tracerctl session snapshot");
  EXPECT_EQ(ZshCompletes("tracerd --ch"), "tracerd --check-config");
}

TEST_F(HostInstall, EveryCommentedSettingAndTheExampleAreValid) {
  const TempDir folder;
  Must({prefix_->Path("bin/tracerd-make-certs"), folder.path(), "host"});
  const std::string examples = prefix_->Path("share/tracerd/examples/");
  const std::string settings =
      Must({"sed", "-E", "s/^#([^ ])/\\1/; s,/etc/tracerd," + folder.path() + ",",
            examples + "tracerd.toml", examples + "slow-fsync.toml"});
  EXPECT_THAT(settings, HasSubstr("\n[remote]\n"));
  Must({prefix_->Path("sbin/tracerd"), "--check-config", "--config",
        folder.Write("all.toml", settings)});
}

}  // namespace
}  // namespace tracerd::rig
