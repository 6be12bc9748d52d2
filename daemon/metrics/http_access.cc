#include "daemon/metrics/http_access.h"

#include <sys/stat.h>

#include <algorithm>

#include "daemon/host/accept.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/http/http_library.h"
#include "lib/http/loopback.h"

namespace tracerd::inline metrics {
namespace {

constexpr size_t kMaxTokenFileBytes = 4096;

}  // namespace

StatusOr<std::string> ReadToken(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_RDONLY | O_NONBLOCK));
  if (struct stat status{}; fstat(file.get(), &status) != 0 || (status.st_mode & S_IRWXO) != 0) {
    return Invalid("{0} is open to every user; run `chmod o= {0}`", Printable(path));
  }
  ASSIGN_OR_RETURN(const std::string text, ReadAll(file.get(), kMaxTokenFileBytes));
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string_view token = Trim(
      std::string_view(text).substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  if (token.empty() || !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    return Invalid("{} must hold one word in ASCII (not UTF-16), as from `openssl rand -hex 32`",
                   Printable(path));
  }
  return std::string(token);
}

Status HttpAccess::CheckToken(std::string_view given) const {
  const StatusOr<std::string> token = ReadToken(token_file_);
  if (!token.ok()) {
    LogRefusedConnection(WithContext(token.status(), "http.token_file"));
    return Failed("http.token_file is no longer usable; the daemon's log says why");
  }
  // In constant time, so that the time of a refusal gives nothing away.
  if (given.size() == token->size() &&
      Http().gnutls_memcmp(given.data(), token->data(), given.size()) == 0) {
    return OkStatus();
  }
  return absl::UnauthenticatedError("that is not the token in http.token_file");
}

StatusOr<Audience> HttpAccess::Admit(const HttpRequest& request) const {
  // A web page can point its own name at loopback, and read the answer with its visitor's uid.
  // With TLS the browser refuses that itself, since the certificate is not for the page's name.
  if (!has_tls_ && request.host && !NamesLoopback(*request.host)) {
    return Denied("the Host header must be localhost or a loopback address");
  }
  const std::vector<std::string_view> words = Words(request.authorization);
  if (!token_file_.empty() && words.size() == 2 && Lowercase(words[0]) == "bearer") {
    RETURN_IF_ERROR(CheckToken(words[1]));
    return Audience::kScopeMetrics;
  }
  if (rules_.CertificateMayReadMetrics(request.certificate_names)) return Audience::kScopeMetrics;
  const StatusOr<std::optional<uid_t>> user = LoopbackPeerUser(request.connection);
  if (!user.ok()) LogRefusedConnection(user.status());
  return user.ok() && *user && rules_.UserMayReadMetrics(**user) ? Audience::kScopeMetrics
                                                                 : Audience::kAnyone;
}

}  // namespace tracerd::inline metrics
