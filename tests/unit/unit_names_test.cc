#include "daemon/host/unit_names.h"

#include <filesystem>

#include "tests/rig/rig.h"

namespace tracerd {
namespace {

using ::testing::ElementsAre;

class UnitAliases : public testing::Test {
 protected:
  UnitAliases() {
    for (const std::string& folder : folders_) std::filesystem::create_directory(folder);
  }
  void Link(const std::string& name, const std::string& to) {
    std::filesystem::create_symlink(to, temp_.Path(name));
  }
  std::vector<std::string> NamesOf(std::string_view unit) { return UnitNames(unit, folders_); }

  rig::TempDir temp_;
  const std::vector<std::string> folders_ = {temp_.Path("etc"), temp_.Path("lib")};
};

TEST_F(UnitAliases, LeadToTheMainName) {
  Link("etc/redis.service", "/lib/systemd/system/redis-server.service");
  Link("lib/cache.service", "redis.service");
  EXPECT_THAT(NamesOf("cache"),
              ElementsAre("cache.service", "redis.service", "redis-server.service"));
  EXPECT_THAT(NamesOf("redis.slice"), ElementsAre("redis.slice"));
}

TEST_F(UnitAliases, OfATemplateHoldForItsInstances) {
  Link("lib/autovt@.service", "getty@.service");
  Link("etc/getty@tty1.service", "/lib/systemd/system/getty@.service");
  EXPECT_THAT(NamesOf("autovt@tty1"), ElementsAre("autovt@tty1.service", "getty@tty1.service"));
}

TEST_F(UnitAliases, AreHiddenByAFileOrAMaskInAnEarlierFolder) {
  Link("lib/mysql.service", "mariadb.service");
  temp_.Write("etc/mysql.service", "[Service]\n");
  EXPECT_THAT(NamesOf("mysql"), ElementsAre("mysql.service"));
  Link("lib/syslog.service", "rsyslog.service");
  Link("etc/syslog.service", "/dev/null");
  EXPECT_THAT(NamesOf("syslog"), ElementsAre("syslog.service"));
}

TEST_F(UnitAliases, ThatFormALoopEnd) {
  Link("etc/a.service", "b.service");
  Link("etc/b.service", "a.service");
  EXPECT_THAT(NamesOf("a"), ElementsAre("a.service", "b.service"));
}

}  // namespace
}  // namespace tracerd
