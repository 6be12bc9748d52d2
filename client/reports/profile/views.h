// The views of a profile, each as text for people and as JSON or CSV records for programs.
#pragma once

#include <memory>
#include <span>

#include "client/reports/profile/settings.h"
#include "lib/base/output.h"
#include "lib/formats/format.h"

namespace tracerd::inline reports::inline profile {

struct ProfileView {
  // The table for one profile, without its heading.
  void (*write_text)(const Profile& profile, const ProfileSettings& settings, Output& out);
  void (*write_records)(std::span<const Profile> profiles, const ProfileSettings& settings,
                        Format format, Output& out);
  bool needs_threads = false;
};

extern const ProfileView kFlatView;
extern const ProfileView kCallersView;
extern const ProfileView kTreeView;
extern const ProfileView kImagesView;
extern const ProfileView kProcessesView;
extern const ProfileView kThreadsView;

// Writes each sample as it comes, in "text", "json" or "csv".
std::unique_ptr<Consumer> MakeSamplesView(SampleFilter filter, Format format, Output& out);

}  // namespace tracerd::inline reports::inline profile
