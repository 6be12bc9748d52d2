#include "daemon/stacks/runtimes/python/mixed_stack.h"

#include "daemon/stacks/walk.h"

namespace tracerd::inline stacks::python {
namespace {

// Each of these gives the index of the native frame that runs a run. It is `from` or more, and the
// number of frames if the native stack was cut before it.
size_t PlaceByAddress(const StackSample& sample, uint64_t address, size_t from) {
  const std::vector<uint64_t>& pointers = sample.stack_pointers;
  const size_t frames = std::min(pointers.size(), sample.frames.size());
  for (size_t frame = from; frame + 1 < frames; ++frame) {
    if (pointers[frame] <= address && address < pointers[frame + 1]) return frame;
  }
  return sample.frames.size();
}

size_t PlaceByRole(std::span<const Role> roles, size_t from, bool takes_any_of_interpreter) {
  const auto found = std::find_if(roles.begin() + from, roles.end(), [=](Role role) {
    return role == Role::kEvaluator || (takes_any_of_interpreter && role == Role::kDispatch);
  });
  return found - roles.begin();
}

std::vector<size_t> PlaceRuns(const PythonStack& python, std::span<const Role> roles,
                              const StackSample& sample) {
  // Runs without addresses are paired with the evaluator's frames from the root, where that is
  // known: the innermost call may not have begun its run yet, or may be in code that has no name.
  const bool are_whole = sample.end == v1::Stack::COMPLETE && python.end == v1::Stack::COMPLETE;
  ptrdiff_t spare_runs =
      are_whole ? std::ssize(python.runs) - std::ranges::count(roles, Role::kEvaluator) : 0;
  std::vector<size_t> places;
  size_t from = 0;
  for (const PythonStack::Run& run : python.runs) {
    size_t place = roles.size();
    if (run.stack_address != 0 && !sample.stack_pointers.empty()) {
      place = PlaceByAddress(sample, run.stack_address, from);
    } else {
      for (; spare_runs < 0; ++spare_runs) {
        from = std::min(PlaceByRole(roles, from, false) + 1, roles.size());
      }
      place = PlaceByRole(roles, from, spare_runs > 0);
      if (spare_runs > 0) --spare_runs;
    }
    // In a whole stack, a run with no frame of its own was starting or ending, or is a greenlet's.
    if (place == roles.size() && sample.end == v1::Stack::COMPLETE) {
      place = PlaceByRole(roles, from, true);
    } else {
      from = std::min(place + 1, roles.size());
    }
    places.push_back(place);
  }
  return places;
}

}  // namespace

void MixStacks(const PythonStack& python, std::span<const Role> roles, bool keeps_dispatch,
               StackSample& sample) {
  const std::vector<size_t> places = PlaceRuns(python, roles, sample);
  std::vector<CodeAddress> mixed;
  mixed.reserve(roles.size() + python.frames.size());
  size_t native = 0;
  const auto add_native_before = [&](size_t end) {
    for (; native < end; ++native) {
      if (keeps_dispatch || roles[native] <= Role::kNotable) mixed.push_back(sample.frames[native]);
    }
  };
  size_t added = 0;
  for (size_t run = 0; run < places.size(); ++run) {
    add_native_before(places[run]);
    for (; added < python.runs[run].end; ++added) mixed.push_back(python.frames[added]);
  }
  // Beyond a cut in the Python frames, the native ones would make the stack look whole.
  if (python.end == v1::Stack::COMPLETE) {
    add_native_before(roles.size());
  } else {
    sample.end = python.end;
  }
  if (mixed.size() > kDeepestStack) {
    mixed.resize(kDeepestStack);
    sample.end = v1::Stack::TOO_DEEP;
  }
  sample.frames = std::move(mixed);
}

}  // namespace tracerd::inline stacks::python
