// The views of a profile. Each writes text, JSON and CSV.
#pragma once

#include <memory>
#include <span>

#include "client/reports/profile/settings.h"
#include "lib/base/output.h"
#include "lib/formats/format.h"

namespace tracerd::inline reports::inline profile {

struct ProfileView {
  void (*write)(std::span<const Profile> profiles, const ProfileSettings& settings, Format format,
                Output& out);
  bool needs_threads = false;
};

extern const ProfileView kFlatView;
extern const ProfileView kCallersView;
extern const ProfileView kTreeView;
extern const ProfileView kImagesView;
extern const ProfileView kProcessesView;
extern const ProfileView kThreadsView;
// It needs a fold with a grouper.
extern const ProfileView kTaskGroupsView;

// Writes each sample as it comes.
std::unique_ptr<Consumer> MakeSamplesView(SampleFilter filter, Format format, Output& out);

}  // namespace tracerd::inline reports::inline profile
