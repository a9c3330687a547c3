// What a row of a sparse cells x peaks matrix holds of weighted sets of peaks, and of bins of peaks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "simd/path.hpp"

namespace pyreg::deviations {

// CSR arrays. Nothing about them is trusted.
template <class Value>
struct Sparse {
    const std::int64_t* starts;
    const std::int32_t* columns;
    const Value* values;  // null if all are 1, which only weights may be
    std::size_t rows, entries;
};
using Rows = Sparse<double>;
using Weights = Sparse<float>;

// Immutable, so threads may share one.
class Sets {
public:
    // `weights` is peaks x sets, with no entry twice. Those of a peak in bin -1 are ignored.
    // `shares` is each peak's expected share of its bin's total.
    Sets(const Weights& weights, std::size_t sets, const std::int32_t* bin, const double* shares,
         std::size_t bins, simd::Path path);

    std::size_t sets() const { return sets_; }
    std::size_t bins() const { return squared_shares_.size(); }

    // Bins x sets: what a unit of a bin's total adds to a set's mean, and a unit of its sum of
    // squares to the set's variance.
    void moments(double* means, double* variances) const;

    // Per row: each set's weighted sum, each bin's total, and each bin's sum of squares about the
    // values that its total and its shares predict.
    void measure(const Rows& values, double* sums, double* totals, double* squares) const;

private:
    struct Peak {
        double share;
        std::int32_t bin;
    };
    // A peak's membership of 512 sets.
    struct alignas(64) Line {
        std::uint32_t words[16];
    };

    void add_weights(const std::int32_t* peaks, const double* values, std::size_t count,
                     double* sums) const;
    void add_bits(const std::int32_t* peaks, const double* counts, std::size_t count,
                  double* sums) const;
    void add_bytes(const std::int32_t* peaks, const double* counts, std::size_t count,
                   double* sums) const;

    std::size_t sets_;
    simd::Path path_;
    std::vector<Peak> peaks_;
    std::vector<double> squared_shares_;
    std::vector<std::int64_t> starts_;
    std::vector<std::int32_t> members_;
    std::vector<float> weights_;  // empty if all are 1
    std::vector<Line> lines_;     // by 512 sets, then by peak; empty unless they are faster
};

}  // namespace pyreg::deviations
