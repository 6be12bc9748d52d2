#include "daemon/host/settings.h"

namespace tracerd::inline host {
namespace {

Settings& Current() {
  static auto* const settings = new Settings;
  return *settings;
}

}  // namespace

const Settings& GetSettings() { return Current(); }
void SetSettings(Settings settings) { Current() = std::move(settings); }

}  // namespace tracerd::inline host
