// Decides how hard each sweep works, when to check the result, and in which precision.
#pragma once

#include "glasso/collinear.hpp"
#include "glasso/descent.hpp"
#include "glasso/tile_descent.hpp"

namespace pyreg::glasso {
namespace {

struct Attempt {
    const Estimate* start;
    int max_sweeps;
    // Errors in the first columns can leave later, ill-conditioned ones without a solution.
    // A careful attempt solves the columns almost exactly.
    bool careful;
};

// A check costs several sweeps, so it waits until the next change should be small enough.
class CheckSchedule {
public:
    // The first check comes when the next change should be that share of the tolerance.
    CheckSchedule(double tolerance, double share)
        : tolerance_(tolerance), target_(share * tolerance) {}

    bool due(int sweeps, double change, double previous, bool plateau) const {
        const double expected = change * std::min(1.0, change / previous);
        return sweeps >= earliest_ && (expected <= target_ || (plateau && sweeps >= latest_));
    }
    // After a failed check. False once the residual has long stopped falling.
    bool worth_going_on(int sweeps, double change, double residual) {
        target_ = change * std::clamp(0.5 * tolerance_ / residual, 0.01, 0.25);
        earliest_ = 1.1 * sweeps;
        latest_ = 1.5 * sweeps;
        if (residual < smallest_ || smallest_at_ == 0) smallest_ = residual, smallest_at_ = sweeps;
        return sweeps < 200 + 3 * smallest_at_;
    }

private:
    double tolerance_, target_, earliest_ = 0, latest_ = 100;
    double smallest_ = kInfinity, smallest_at_ = 0;
};

// Sweeps until the residual is within the tolerance, or this precision can do no better.
template <class Real, size_t Lanes>
Solution converge(const Component& component, double tolerance, const Attempt& attempt,
                  Heartbeat& heartbeat) {
    constexpr double kEpsilon = std::numeric_limits<Real>::epsilon();
    Descent<Real, Lanes> descent(component, attempt.start, heartbeat);
    CheckSchedule checks(tolerance, 0.5);
    double previous = 0.3, four_back = kInfinity, inflation = attempt.careful ? 1e6 : 1;
    int next_relief = 0;
    for (int sweeps = 1;; ++sweeps) {
        // A column needs to be a little better than the last sweep was, and well within the error
        // that would make W indefinite.
        const double goal =
            std::min(0.1 * previous, 0.03 / inflation) * (attempt.careful ? 0.01 : 1);
        const size_t before_sweep = heartbeat.work();
        const double change = descent.sweep(std::max(goal, 4 * kEpsilon));
        if (change == kInfinity) return {{}, {sweeps, kInfinity}};
        [[maybe_unused]] const size_t sweep_work = heartbeat.work() - before_sweep;
        inflation = descent.inflation();
        const bool plateau = sweeps % 4 == 0 && change >= 0.4 * std::exchange(four_back, change);

        bool last = sweeps == attempt.max_sweeps;
        if constexpr (std::is_same_v<Real, float>) {
            const double rounding = 2 * kEpsilon * inflation;
            if (rounding > tolerance && change < 100 * rounding) {
                return {descent.estimate(), {sweeps, kInfinity}};  // only good as a start
            }
            last = last || change <= rounding;
        }
        if (last || checks.due(sweeps, change, previous, plateau)) {
            Estimate estimate = descent.estimate();
            const double residual = kkt_residual(component, estimate, heartbeat);
            if (residual <= tolerance || last || !checks.worth_going_on(sweeps, change, residual)) {
                return {std::move(estimate), {sweeps, residual}};
            }
        }
        if constexpr (std::is_same_v<Real, double>) {
            if (plateau && sweeps >= next_relief && inflation > kCollinear) {
                const size_t before = heartbeat.work();
                // The longer a solve has taken, the more a step may cost.
                CollinearStep(descent.matrices(), component, descent.peaks_above(kCollinear),
                              heartbeat)
                    .take(std::min(12 + sweeps / 4, 64), inflation);
                // Sweeps may be enough, so a costly step leaves them time to show it.
                const size_t cost = (heartbeat.work() - before) / (4 * sweep_work);
                next_relief = sweeps + int(std::min<size_t>(cost, 32)) + std::min(sweeps / 32, 100);
            }
        }
        previous = change;
    }
}

template <class Real, size_t Lanes = 1>
Solution converge_in_fewest_lanes(const Component& component, double tolerance,
                                  const Attempt& attempt, Heartbeat& heartbeat) {
    if constexpr (Lanes < kFullPack<Real>) {
        if (component.groups() > Lanes) {
            return converge_in_fewest_lanes<Real, 2 * Lanes>(component, tolerance, attempt,
                                                             heartbeat);
        }
    }
    return converge<Real, Lanes>(component, tolerance, attempt, heartbeat);
}

// Sweeps until the residual is within the tolerance, or progress is poor. Short of the tolerance,
// the result has an estimate if that is worth starting from. False if precision was the obstacle.
template <class Real, size_t Side>
bool sweep_tiles(TileDescent<Real, Side>& descent, const Component& component,
                 const Options& options, Solution& result, Heartbeat& heartbeat) {
    // The larger the problem, the more a sweep by columns would cost in comparison.
    const int sweeps_to_halve = int(6 + component.groups() * component.size() / 500);
    // The residual sums the errors of a row, so it exceeds the change by more in a large window.
    CheckSchedule checks(options.tolerance, 1 / (2 + 0.01 * component.size()));
    auto& [sweeps, residual] = result.outcome;
    double previous = 0, milestone = kInfinity;
    for (int deadline = 0;;) {
        const double change = descent.sweep();
        ++sweeps;
        if (change < 0.5 * milestone) milestone = change, deadline = sweeps + sweeps_to_halve;
        const bool stuck = sweeps == deadline || change == kInfinity;
        if (stuck && change > 0.01) return true;
        const double rounding = std::numeric_limits<Real>::epsilon() * descent.inflation();
        const bool last = stuck || sweeps == options.max_sweeps, exhausted = change <= rounding;
        const bool refinable = std::is_same_v<Real, float> && sweeps < options.max_sweeps;
        if (refinable && 4 * rounding > options.tolerance && change < 20 * rounding) return false;
        if (last || exhausted || checks.due(sweeps, change, previous, false)) {
            result.estimate = descent.estimate();
            residual = kkt_residual(component, result.estimate, heartbeat);
            if (residual <= options.tolerance) return true;
            if (refinable && change < 4 * rounding) return false;
            if (last || exhausted || !checks.worth_going_on(sweeps, change, residual)) return true;
        }
        previous = change;
    }
}

template <size_t Side>
Solution converge_in_tiles(const Component& component, const Options& options,
                           Heartbeat& heartbeat) {
    const std::vector<unsigned> places = spread_over_tiles(component, Side);
    Solution result{{}, {0, kInfinity}};
    auto rough = std::make_unique<TileDescent<float, Side>>(component, places, heartbeat);
    if (sweep_tiles(*rough, component, options, result, heartbeat)) return result;
    const auto fine = std::make_unique<TileDescent<double, Side>>(component, places, heartbeat);
    fine->adopt(*rough);
    rough.reset();
    sweep_tiles(*fine, component, options, result, heartbeat);
    return result;
}

// Tiles first, which are enough for a well-conditioned window. Then columns: in single precision
// where the matrices would crowd the cache, and from there in double precision, which as a last
// resort starts afresh. Only columns use an earlier fit: tiles would lose more time by inverting
// it.
inline Solution solve_component(const Component& component, const Options& options,
                                const double* earlier, Heartbeat& heartbeat) {
    constexpr size_t kMostWithoutTiles = 32, kEntriesForSingle = 30000;
    constexpr int kSingleSweeps = 30;
    const size_t size = component.size();
    Solution result;
    int& sweeps = result.outcome.sweeps;
    const auto finished = [&] {
        return result.outcome.residual <= options.tolerance || sweeps == options.max_sweeps;
    };
    const auto finishes = [&](auto converge, Attempt attempt) {
        Solution found = converge(component, options.tolerance, attempt, heartbeat);
        found.outcome.sweeps += sweeps;
        result = std::move(found);
        return finished();
    };
    if (size > kMostWithoutTiles) {
        // Larger tiles reuse more of the cache, but need many tiles to keep related peaks apart.
        const auto converge = size <= 128   ? converge_in_tiles<16>
                              : size <= 512 ? converge_in_tiles<32>
                                            : converge_in_tiles<64>;
        result = converge(component, options, heartbeat);
        if (finished()) return result;
    }
    if (result.estimate.empty() && earlier) result.estimate = read_estimate(component, earlier);
    const auto start = [&] { return result.estimate.empty() ? nullptr : &result.estimate; };
    if (component.groups() * size * size >= kEntriesForSingle) {
        const int most = std::min(kSingleSweeps, options.max_sweeps - sweeps);
        if (finishes(converge_in_fewest_lanes<float>, Attempt{start(), most, false})) return result;
    }
    const auto in_double = converge_in_fewest_lanes<double>;
    if (!finishes(in_double, Attempt{start(), options.max_sweeps - sweeps, false})) {
        finishes(in_double, Attempt{nullptr, options.max_sweeps - sweeps, true});
    }
    return result;
}

}  // namespace
}  // namespace pyreg::glasso
