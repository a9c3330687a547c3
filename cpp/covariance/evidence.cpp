#include "covariance/evidence.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "covariance/targets.hpp"

namespace pyreg::covariance {
namespace {

// Below this a peak is closed in the group, or open in all of it, and the group says nothing.
constexpr double least_variance = 1e-7;
// How fast the log of a link's effect may fall with log depth (equal correlations give 1), and with
// the log odds of either peak at a given depth.
constexpr double steepest_with_depth = 1;
constexpr double steepest_with_odds = 0.75;
constexpr int halvings = 24;

bool informative(const Moments& group) { return group.variance > least_variance; }

double variance_at(double excess, double variance, double skew) {
    const double linear = variance + skew * excess, least = 1e-3 * variance;
    return linear > least ? linear : least;
}

// Quasi-likelihood deviance of the observed excess from a true one. For rare peaks it is
// Poisson's, and for peaks open in half of the cells nearly the normal one.
double deviance(const Moments& group, double excess) {
    const double observed = variance_at(group.excess, group.variance, group.skew);
    const double fitted = variance_at(excess, group.variance, group.skew);
    const double poisson = 2 * (observed * std::log(observed / fitted) - (observed - fitted));
    return std::max(poisson, 0.0) / (group.skew * group.skew);
}

double signed_z(const Moments& group) {
    return informative(group) ? std::copysign(std::sqrt(deviance(group, 0)), group.excess) : 0.0;
}

double pooled_z(const Moments* groups, std::size_t count) {
    Moments sum{};
    for (const Moments* group = groups; group != groups + count; ++group) {
        if (!informative(*group)) continue;
        sum.excess += group->excess;
        sum.variance += group->variance;
        sum.skew += group->skew * group->variance;
    }
    sum.skew /= std::max(sum.variance, least_variance);
    return signed_z(sum);
}

// The mean of the likelihood ratios of "in all groups" and "in one of them", for links of one sign.
double mixture_z(const double* z, std::size_t count, double pooled, double sign) {
    const auto log_ratio = [sign](double value) {
        return value * sign > 0 ? value * value / 2 : 0.0;
    };
    double largest = log_ratio(pooled);
    for (std::size_t k = 0; k < count; ++k) largest = std::max(largest, log_ratio(z[k]));
    const double no_evidence = std::exp(-largest);
    double single = 0;
    for (std::size_t k = 0; k < count; ++k) {
        single += z[k] * sign > 0 ? std::exp(log_ratio(z[k]) - largest) : no_evidence;
    }
    const double mean = (std::exp(log_ratio(pooled) - largest) + single / count) / 2;
    return std::sqrt(2 * std::max(largest + std::log(mean), 0.0));
}

}  // namespace

Evidence::Evidence(std::vector<double> log_depths, simd::Path path)
    : log_depths_(std::move(log_depths)),
      path_(path),
      unremarkable_(log_depths_.size() + std::sqrt(2.0 * log_depths_.size())),
      ranges_(log_depths_.size()) {}

void Evidence::evaluate(const Moments* moments, std::size_t pairs, double* statistics) {
    const std::size_t count = log_depths_.size();
    for (std::size_t pair = 0; pair < pairs; ++pair, statistics += count + 2) {
        const Moments* groups = moments + pair * count;
        double unlinked_deviance = 0;
        for (std::size_t k = 0; k < count; ++k) {
            statistics[k] = signed_z(groups[k]);
            unlinked_deviance += statistics[k] * statistics[k];
        }
        const double pooled = pooled_z(groups, count);
        const double positive = mixture_z(statistics, count, pooled, 1);
        const double negative = mixture_z(statistics, count, pooled, -1);
        statistics[count] = positive >= negative ? positive : -negative;
        statistics[count + 1] = 0;
        if (unlinked_deviance < unremarkable_) continue;
        find_ranges(groups, waiting_.size());
        waiting_.push_back({groups, unlinked_deviance, statistics + count + 1});
        if (waiting_.size() == lanes) settle_differences();
    }
    settle_differences();
}

// The deviance from the best common effect. Unremarkable values are given as 0.
void Evidence::settle_differences() {
    double effects[lanes];
    run_on(path_, [&] { find_effects(effects); });
    for (std::size_t lane = 0; lane < waiting_.size(); ++lane) {
        const auto& [groups, unlinked_deviance, difference] = waiting_[lane];
        const double effect = effects[lane];
        double sum = 0;
        for (std::size_t k = 0; k < ranges_.size(); ++k) {
            if (!informative(groups[k])) continue;
            sum += deviance(groups[k], effect * ranges_[k].nearest_scale(lane, effect));
        }
        sum = std::min(sum, unlinked_deviance);
        *difference = sum < unremarkable_ ? 0 : std::sqrt(sum);
    }
    waiting_.clear();
}

void Evidence::find_effects(double* effects) const {
    double low[lanes] = {}, high[lanes] = {}, middle[lanes];
    for (const Ranges& group : ranges_) {
        for (std::size_t lane = 0; lane < waiting_.size(); ++lane) {
            if (group.least[lane] == 0) continue;
            low[lane] = std::min(low[lane], group.excess[lane] / group.least[lane]);
            high[lane] = std::max(high[lane], group.excess[lane] / group.least[lane]);
        }
    }
    for (int halving = 0; halving < halvings; ++halving) {
        double score[lanes] = {};
        for (std::size_t n = 0; n < lanes; ++n) middle[n] = (low[n] + high[n]) / 2;
        for (const Ranges& group : ranges_) {
#pragma GCC unroll 1  // or GCC unrolls it instead of vectorising it
            for (std::size_t lane = 0; lane < lanes; ++lane) {
                const double scale = group.nearest_scale(lane, middle[lane]);
                const double fitted = middle[lane] * scale;
                score[lane] += scale * (group.excess[lane] - fitted) /
                               variance_at(fitted, group.variance[lane], group.skew[lane]);
            }
        }
#pragma GCC unroll 1
        for (std::size_t lane = 0; lane < lanes; ++lane) {
            const double below = low[lane], at = middle[lane], above = high[lane];
            low[lane] = score[lane] > 0 ? at : below;
            high[lane] = score[lane] > 0 ? above : at;
        }
    }
    for (std::size_t lane = 0; lane < lanes; ++lane) effects[lane] = (low[lane] + high[lane]) / 2;
}

// The effect is excess over expected, which thinning the reads leaves as it is. Under other models
// of the counts it falls as depth or accessibility rises, at a rate that the data cannot tell; so
// each group may take any rate from none to the steepest.
void Evidence::find_ranges(const Moments* groups, std::size_t lane) {
    const auto conditions = [&](std::size_t k) {
        return std::array<double, 3>{steepest_with_depth * log_depths_[k],
                                     steepest_with_odds * (groups[k].log_odds[0] - log_depths_[k]),
                                     steepest_with_odds * (groups[k].log_odds[1] - log_depths_[k])};
    };
    std::array<double, 3> sums{};
    double weight = 0;
    for (std::size_t k = 0; k < log_depths_.size(); ++k) {
        if (!informative(groups[k])) continue;
        for (int c = 0; c < 3; ++c) sums[c] += groups[k].variance * conditions(k)[c];
        weight += groups[k].variance;
    }
    for (std::size_t k = 0; k < log_depths_.size(); ++k) {
        double fall = 0, rise = 0;
        for (int c = 0; c < 3; ++c) {
            const double change = sums[c] / weight - conditions(k)[c];
            (change < 0 ? fall : rise) += change;
        }
        const bool counts = informative(groups[k]);
        Ranges& own = ranges_[k];
        own.excess[lane] = groups[k].excess;
        own.variance[lane] = counts ? groups[k].variance : 1;
        own.skew[lane] = groups[k].skew;
        own.least[lane] = counts ? groups[k].expected * std::exp(fall) : 0;
        own.most[lane] = counts ? groups[k].expected * std::exp(rise) : 0;
    }
}

// The quotient may be infinite or NaN, and the result is not.
double Evidence::Ranges::nearest_scale(std::size_t lane, double effect) const {
    const double exact = excess[lane] / effect, lowest = least[lane], highest = most[lane];
    const double raised = exact > lowest ? exact : lowest;
    return raised < highest ? raised : highest;
}

}  // namespace pyreg::covariance
