// A diagnosis in plain words, for every format. Names in them are as the target gave them.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/waits/diagnosis.h"

namespace tracerd::inline formats {

// Keeps references to its arguments.
class WhyWording {
 public:
  WhyWording(const WaitFold& fold, const Diagnosis& diagnosis)
      : fold_(fold), chains_(fold.chains()), diagnosis_(diagnosis) {}

  // What the shares are of.
  std::string Verdict() const;
  // Such as "worker waits for a mutex in update, while flusher sleeps in flush".
  std::string Sentence(ChainId chain) const;
  std::string Sentence(const Finding& finding) const;
  // Such as "62%", or "about 62%".
  std::string Share(const Finding& finding) const;
  // Lines with the threads' ids and stacks, and the largest parts.
  std::vector<std::string> Evidence(const Finding& finding) const;
  // The command that looks closer.
  std::string Next(const Finding& finding) const;
  std::string Idle(const IdleGroup& group) const;

 private:
  std::string Clause(const Step& step, bool with_place = true) const;
  std::string FunctionName(const Step& step) const;
  std::string ShortStack(StackId stack) const;
  std::string Parts(const Finding& finding) const;

  const WaitFold& fold_;
  const Chains& chains_;
  const Diagnosis& diagnosis_;
};

}  // namespace tracerd::inline formats
