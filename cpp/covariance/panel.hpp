// Covariances of binary peaks after regression on cell covariates, without forming residuals:
// with an orthonormal basis Q, the residuals' product is x'y - (Q'x)'(Q'y).
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "covariance/blocks.hpp"
#include "covariance/overlap.hpp"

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
    // Throws std::invalid_argument if the blocks do not fit the basis or the number of peaks.
    Panel(const std::vector<Block>& blocks, std::size_t peaks, const Basis& basis, simd::Path path);

    std::size_t peaks() const { return open_.size(); }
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
    double both_open(std::size_t i, const Panel& other, std::size_t j) const;
    // Of peak i with `Count` peaks from j on.
    template <std::size_t Count>
    void fitted_products(std::size_t i, const Panel& other, std::size_t j, double* out) const;
    void tile(std::size_t i, const Panel& other, std::size_t j, double* out, std::size_t row) const;

    std::size_t cells_, lines_, vectors_;
    simd::Path path_;
    Overlaps overlaps_;
    // Both end in closed peaks, so that a tile may start at any real one.
    std::vector<Line> bits_;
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
