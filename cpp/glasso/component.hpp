// A part of a problem that can be solved alone, and what passes between the solver's stages.
#pragma once

// portable.cpp and avx2.cpp need the standard headers before they choose an instruction set.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <numeric>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "glasso/solve.hpp"

namespace pyreg::glasso {

using std::size_t;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// How far |gradient| is above l1, or 0, without a branch.
inline double excess(double gradient, double l1) {
    const double over = std::abs(gradient) - l1;
    return 0.5 * (over + std::abs(over));
}

// Some peaks of a problem, renumbered from 0, in units that put variances and weights near 1.
struct Component {
    const Problem& problem;
    std::vector<size_t> peaks;  // ascending
    double scale;               // of covariances
    double weight_scale;

    size_t size() const { return peaks.size(); }
    size_t groups() const { return problem.groups; }
    size_t offset(size_t group, size_t i, size_t j) const {
        return (group * problem.size + peaks[i]) * problem.size + peaks[j];
    }
    double covariance(size_t group, size_t i, size_t j) const {
        return problem.covariances[offset(group, i, j)] * scale;
    }
    // Writes row[j] for every j > i.
    template <class Real>
    void upper_row(size_t group, size_t i, Real* row) const {
        const double* from = problem.covariances + offset(group, i, 0) - peaks[0];
        const double factor = scale;
        if (size() == problem.size) {
            for (size_t j = i + 1; j < size(); ++j) row[j] = Real(from[j] * factor);
        } else {
            for (size_t j = i + 1; j < size(); ++j) row[j] = Real(from[peaks[j]] * factor);
        }
    }
    double weight(size_t group) const { return problem.weights[group] * weight_scale; }
    // With one group, the two penalties are the same penalty.
    double l1(size_t i, size_t j) const {
        const double joint = groups() == 1 ? problem.l2 : 0;
        return (problem.l1[offset(0, i, j)] + joint) * (scale * weight_scale);
    }
    double l2() const { return groups() == 1 ? 0 : problem.l2 * (scale * weight_scale); }
};

// One group's sparse precision matrix.
struct Precision {
    struct Entry {
        unsigned i, j;  // i < j
        double value;   // not zero
    };
    std::vector<double> diagonal;
    std::vector<Entry> entries;
};

using Estimate = std::vector<Precision>;  // by group

// The norm of each pair's precisions over the groups, in the upper triangle of size x size.
inline std::vector<double> pair_norms(const Estimate& estimate) {
    const size_t size = estimate[0].diagonal.size();
    std::vector<double> norms(size * size);
    for (const Precision& precision : estimate) {
        for (const auto& [i, j, value] : precision.entries) norms[i * size + j] += value * value;
    }
    for (double& norm : norms) norm = std::sqrt(norm);
    return norms;
}

// Makes an estimate of the regressions, group by group. A pair gets the mean of its two values.
class EstimateBuilder {
public:
    explicit EstimateBuilder(size_t size) : size_(size), sums_(size * size) {}

    void add(size_t a, size_t b, double value) {
        sums_[std::min(a, b) * size_ + std::max(a, b)] += value;
    }

    template <class Diagonal>
    void end_group(Diagonal diagonal) {
        Precision& precision = estimate_.emplace_back();
        precision.diagonal.resize(size_);
        size_t count = 0;
        for (unsigned i = 0; i < size_; ++i) {
            precision.diagonal[i] = diagonal(i);
            if (entries_.size() < count + size_) entries_.resize(2 * count + size_);
            double* row = &sums_[i * size_];
            for (unsigned j = i + 1; j < size_; ++j) {
                const double mean = 0.5 * std::exchange(row[j], 0.0);
                entries_[count] = {i, j, mean};
                count += mean != 0;
            }
        }
        precision.entries.assign(entries_.begin(), entries_.begin() + count);
    }

    Estimate take() { return std::move(estimate_); }

private:
    size_t size_;
    std::vector<double> sums_;
    std::vector<Precision::Entry> entries_;
    Estimate estimate_;
};

struct Solution {
    Estimate estimate;
    Outcome outcome;
};

// Calls Options::poll about ten times a second, reading the clock only after so much arithmetic.
class Heartbeat {
public:
    explicit Heartbeat(const std::function<void()>& poll) : poll_(poll) {}

    void add_work(size_t multiplications) {
        work_ += multiplications;
        if (work_ < next_look_ || !poll_) return;
        next_look_ = work_ + 1'000'000;
        if (Clock::now() - last_ < std::chrono::milliseconds(100)) return;
        poll_();
        last_ = Clock::now();
    }

    size_t work() const { return work_; }

private:
    using Clock = std::chrono::steady_clock;
    const std::function<void()>& poll_;
    Clock::time_point last_ = Clock::now();
    size_t work_ = 0, next_look_ = 1'000'000;
};

// `start` is null, or laid out as the problem's covariances are.
Solution solve_portable(const Component&, const Options&, const double* start, Heartbeat&);
Solution solve_avx2(const Component&, const Options&, const double* start, Heartbeat&);

Estimate read_estimate(const Component&, const double* precisions);

}  // namespace pyreg::glasso
