// Happens-before among programs, as a graph of releases and acquires. A vector clock for each program would
// take time quadratic in their number, although most never ask what they know.
#pragma once

#include <cstdint>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace kautopsy::simulator {

// A point in the graph, which comes after all that it was made from. Later ones have higher numbers.
using Moment = uint32_t;
constexpr Moment no_moment = 0;

// What one program has acquired.
struct Knowledge {
  uint64_t program = 0;
  Moment newest = no_moment;
  // How far the graph has been searched from there.
  std::priority_queue<Moment> unexplored;
  std::unordered_set<Moment> found;
  std::unordered_map<uint64_t, Moment> last_releases;  // by program
};

class Ordering {
 public:
  // A release from now on has at least this number.
  Moment now() const { return static_cast<Moment>(moments_.size()); }

  // For a place in memory that stood for `earlier`.
  Moment release(uint64_t program, Moment known, Moment earlier) { return add({program, known, earlier}); }

  void acquire(Knowledge& knowledge, Moment moment) {
    if (moment == no_moment || !knowledge.found.insert(moment).second) return;
    knowledge.unexplored.push(moment);
    knowledge.newest = knowledge.newest == no_moment ? moment : add({nobody, knowledge.newest, moment});
  }

  // Whether it comes after what the program did at that time.
  bool follows(Knowledge& knowledge, uint64_t program, Moment time) const {
    if (program == knowledge.program) return true;
    if (knowledge.newest == no_moment) return false;
    const Moment& released = knowledge.last_releases[program];
    while (released < time && !knowledge.unexplored.empty() && knowledge.unexplored.top() >= time) {
      const Moment next = knowledge.unexplored.top();
      knowledge.unexplored.pop();
      Moment& last = knowledge.last_releases[moments_[next].releaser];
      last = std::max(last, next);
      for (const Moment parent : {moments_[next].first, moments_[next].second}) {
        if (parent != no_moment && knowledge.found.insert(parent).second) knowledge.unexplored.push(parent);
      }
    }
    return released >= time;
  }

 private:
  static constexpr uint64_t nobody = UINT64_MAX;

  struct Point {
    uint64_t releaser = nobody;
    Moment first = no_moment;
    Moment second = no_moment;
  };

  Moment add(Point point) {
    moments_.push_back(point);
    return now() - 1;
  }

  std::vector<Point> moments_{1};
};

}  // namespace kautopsy::simulator
