#include "daemon/source/catalog.h"

#include "lib/base/text.h"

namespace tracerd::inline source {

v1::ListItem MakeListItem(std::string_view name, std::string_view kind,
                          std::string_view description) {
  v1::ListItem item;
  item.set_name(Printable(name));
  item.set_kind(Printable(kind));
  item.set_description(Printable(description));
  return item;
}

v1::Finding MakeFinding(std::string_view name, v1::Finding::State state, std::string_view detail,
                        std::string_view cure) {
  v1::Finding finding;
  finding.set_name(Printable(name));
  finding.set_state(state);
  finding.set_detail(Printable(detail));
  finding.set_cure(Printable(cure));
  return finding;
}

}  // namespace tracerd::inline source
