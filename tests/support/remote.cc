#include "tests/support/remote.h"

namespace tracerd::rig {

void Authority::Sign(const std::string& name, int days) const {
  const Outcome outcome = RunProgram({SourcePath("scripts/make-certs"), folder_.path(), name},
                                     {.env = {fmt::format("DAYS={}", days)}});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

std::string Authority::ServerKeys() const {
  return fmt::format("cert = '{}'\nkey = '{}'\nca = '{}'\n", Path("127.0.0.1.pem"),
                     Path("127.0.0.1.key"), Path("ca.pem"));
}

std::string Authority::AdmitAdmin() const {
  for (const char* name : {"127.0.0.1", "admin"}) Sign(name);
  return fmt::format(
      "[remote]\nlisten = '127.0.0.1:0'\n{}identities = [{{name = 'admin', scope = 'host'}}]\n",
      ServerKeys());
}

Args Authority::ClientOptions(const std::string& name) const {
  return {"--tls-cert", Path(name + ".pem"), "--tls-key", Path(name + ".key")};
}

std::string AddressOf(Daemon& daemon, const std::string& what) {
  const std::string phrase = what + " on port ";
  if (!daemon.process().WaitForErr(phrase)) return "";
  const std::string log = daemon.log();
  return fmt::format("127.0.0.1:{}", std::stoi(log.substr(log.rfind(phrase) + phrase.size())));
}

}  // namespace tracerd::rig
