// The limits on what folds keep. docs/limits.md lists them.
#pragma once

#include "lib/analysis/fold_room.h"
#include "lib/base/units.h"

namespace tracerd::inline analysis {

// The name under which a fold puts together what it can no longer keep apart.
inline constexpr char kOtherName[] = "[other]";

inline constexpr FoldLimit kStackBytesLimit = {
    256 * kMiB, "there were too many different stacks, so later ones keep only their leaf"};
inline constexpr FoldLimit kFrameBytesLimit = {
    256 * kMiB, "there were too many different frames, so later ones are [unknown]"};
inline constexpr FoldLimit kTaskLimit = {
    200'000, "there were too many different tasks, so later ones are in [other]"};
inline constexpr FoldLimit kTaskStackLimit = {
    4'000'000, "tasks had too many different stacks, so later ones count for the task [other]"};
inline constexpr FoldLimit kGroupLimit = {
    2048, "there were too many groups, so later ones are in [other]"};
inline constexpr FoldLimit kSeriesLimit = {
    65'536, "there were too many histograms, so later ones are in [other]"};
inline constexpr FoldLimit kCallerLimit = {
    1'000'000, "there were too many different callers, so later ones are in [other]"};
inline constexpr FoldLimit kWakerLimit = {
    1'000'000, "threads had too many different wakers, so later ones are in [other]"};
inline constexpr FoldLimit kWaitingThreadLimit = {
    200'000,
    "there were too many threads, so the time of later ones is in [other], and their waits are "
    "not explained"};
inline constexpr FoldLimit kWaitObjectLimit = {
    20'000, "there were too many different waits, so later ones lack their file or peer"};
inline constexpr FoldLimit kWaitStepLimit = {
    200'000, "there were too many different waits, so later ones keep only their state"};
inline constexpr FoldLimit kWaitChainLimit = {
    1'000'000, "there were too many different chains of waits, so later ones lack some steps"};
inline constexpr FoldLimit kWaitStackLimit = {
    1'000'000, "waits had too many different stacks, so the flame graph lacks later ones"};
inline constexpr FoldLimit kPageUseLimit = {
    2'000'000, "too many functions used too many pages, so later ones are in [other]"};
inline constexpr FoldLimit kPageLimit = {
    2'000'000, "there were too many different pages, so the samples on later ones are left out"};
inline constexpr FoldLimit kHotStretchLimit = {
    4'000'000, "the hot pages were too scattered to count them all, so their number is too low"};

}  // namespace tracerd::inline analysis
