// Test statistics for one pair of peaks, on the scale of a z-score. docs/methods/coaccess.md
// derives them.
#pragma once

#include <vector>

#include "covariance/panel.hpp"

namespace pyreg::covariance {

// Not thread-safe: it owns scratch space.
class Evidence {
public:
    // The log of each group's mean depth.
    Evidence(std::vector<double> log_depths, simd::Path path);

    // Reads one Moments per pair and group. For each pair, writes each group's signed z, then the
    // signed z for a link in any group, then the root of the deviance between groups.
    void evaluate(const Moments* moments, std::size_t pairs, double* statistics);

private:
    // A bisection waits on its divisions, so those of several pairs run side by side.
    static constexpr std::size_t lanes = 16;

    // One group in each waiting pair. `least` and `most` bound the excess that one unit of a common
    // effect may give; both are 0 where the group says nothing.
    struct Ranges {
        double excess[lanes], variance[lanes], skew[lanes], least[lanes], most[lanes];

        double nearest_scale(std::size_t lane, double effect) const;
    };

    struct Waiting {
        const Moments* groups;
        double unlinked_deviance;
        double* difference;
    };

    void find_ranges(const Moments* groups, std::size_t lane);
    void find_effects(double* effects) const;
    void settle_differences();

    std::vector<double> log_depths_;
    simd::Path path_;
    double unremarkable_;
    std::vector<Ranges> ranges_;
    std::vector<Waiting> waiting_;
};

}  // namespace pyreg::covariance
