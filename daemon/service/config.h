// The config file: its defaults, its checks, and what each part of the daemon takes from it.
#pragma once

#include "daemon/host/settings.h"
#include "daemon/policy/access_rules.h"
#include "daemon/policy/quotas.h"
#include "lib/base/log.h"
#include "tracerd/config.pb.h"

namespace tracerd::inline service {

inline constexpr char kDefaultConfigFile[] = "/etc/tracerd/tracerd.toml";

config::Config DefaultConfig();
// Whether the users and groups in [access] must exist. A starting daemon does not require it, since
// at boot the directory service may not be up yet.
enum class AccessNames { kMayBeUnknown, kMustExist };
// An error names the file, the line and the key.
StatusOr<config::Config> LoadConfig(const std::string& file,
                                    AccessNames names = AccessNames::kMayBeUnknown);

Settings SettingsOf(const config::Config& config);
LogLevel LogLevelOf(const config::Config& config);
// `open_files` is the process's own limit, which the quotas must stay within.
QuotaLimits LimitsOf(const config::Config& config, uint64_t open_files);
void ApplyAccess(const config::Config& config, AccessRules& rules);

}  // namespace tracerd::inline service
