// Covariances of binary peaks after regression on cell covariates, without forming residuals:
// with an orthonormal basis Q, the residuals' product is x'y - (Q'x)'(Q'y).
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "covariance/blocks.hpp"

namespace pyreg::covariance {

// Orthonormal columns, a row per cell. A covariate's labels add `label_width` more, of which a cell
// has two: `label_columns` and `label_values` are cells x 2, or null.
struct Basis {
    const double* values;
    std::size_t cells;
    std::size_t width;
    const std::int32_t* label_columns = nullptr;
    const double* label_values = nullptr;
    std::size_t label_width = 0;
};

// Peak left[n] of one panel with peak right[n] of another. A band in order of `left` is quickest.
struct Pairs {
    const std::int64_t *left, *right;
    std::size_t count;

    Pairs run(std::size_t start, std::size_t most) const {
        return {left + start, right + start, std::min(most, count - start)};
    }
};

// What the cells of one group say about a pair. If the true excess is m, the observed one has
// variance `variance + skew * m`.
struct Moments {
    double excess;    // cells with both peaks open, less the number expected
    double expected;  // that number
    double variance;
    double skew;
    double log_odds[2];  // of each peak's being open
};

// Some peaks in the cells of one group. It copies what it needs and never changes, so threads may
// share it.
class Panel {
public:
    // Only the first `right_peaks` can be the right one of a pair, which takes a bit per cell.
    // Throws std::invalid_argument if the blocks do not fit the basis or the number of peaks.
    Panel(const std::vector<Block>& blocks, std::size_t peaks, std::size_t right_peaks,
          const Basis& basis, simd::Path path);

    std::size_t peaks() const { return open_.size(); }
    std::size_t right_peaks() const { return right_peaks_; }
    double summed_variance() const;
    bool has_basis_like(const Panel& other) const;

    // With a panel over the same cells. The moments of a pair are `stride` after the last one's.
    void covariances(const Panel& other, const Pairs& pairs, double* out) const;
    void moments(const Panel& other, const Pairs& pairs, Moments* out, std::size_t stride) const;

private:
    static constexpr std::size_t lanes = 4;
    struct alignas(32) Lanes {
        double values __attribute__((vector_size(lanes * sizeof(double))));
    };

    void add(const Block& block, std::size_t first_cell, const Basis& basis);
    double fitted_product(std::size_t i, const Panel& other, std::size_t j) const;
    // Calls visit(number of the pair, cells with both open, their fitted number).
    template <typename Visit>
    void each_pair(const Panel& other, const Pairs& pairs, Visit visit) const;

    std::size_t cells_, right_peaks_, vectors_;
    simd::Path path_;
    // As `count_overlaps` takes them: each peak's cells, and for each 64 peaks a word per cell.
    std::vector<std::size_t> starts_;
    std::vector<std::uint32_t> lists_;
    std::vector<std::vector<std::uint64_t>> words_;
    std::vector<Lanes> coefficients_;
    std::vector<double> open_, log_odds_;
    // The fitted chance of being open, averaged over the cells where the peak is open.
    std::vector<double> chance_;
};

// One for each group.
using Panels = std::vector<const Panel*>;

// For each pair, the sum over groups of max(weight * |covariance| - threshold, 0)^2.
void squared_gradients(const Panels& left, const Panels& right, const Pairs& pairs,
                       const double* weights, const double* thresholds, double* out);

}  // namespace pyreg::covariance
