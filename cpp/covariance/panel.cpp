#include "covariance/panel.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "covariance/targets.hpp"

namespace pyreg::covariance {
namespace {

// A linear fit can expect fewer than no shared cells; the variance must not follow it there.
constexpr double least_share_of_independent = 0.25;
// Keeps the variance increasing in the excess where peaks are open in half of the cells or more.
constexpr double least_skew = 0.05;

constexpr std::size_t most_columns = 16;

// Sums `Columns` of the basis over a peak's cells, and calls also(cell). Being fixed in number, the
// sums stay in registers.
template <std::size_t Columns = most_columns, typename Also>
void add_rows(std::size_t columns, const Block& block, std::size_t peak, const double* basis,
              std::size_t width, double* coefficients, Also also) {
    if constexpr (Columns > 0) {
        if (columns < Columns) {
            return add_rows<Columns - 1>(columns, block, peak, basis, width, coefficients, also);
        }
    }
    // The last vector ends with the row, and so may overlap the one before.
    typedef double Four __attribute__((vector_size(32)));
    constexpr std::size_t vectors = (Columns + 3) / 4, lanes = std::min<std::size_t>(Columns, 4);
    const auto offset = [](std::size_t n) { return std::min(4 * n, Columns - lanes); };
    Four sums[vectors + 1] = {};
    block.each_open(peak, [&](std::size_t cell) {
        for (std::size_t n = 0; n != vectors; ++n) {
            Four four = {};
            std::memcpy(&four, basis + cell * width + offset(n), lanes * sizeof(double));
            sums[n] += four;
        }
        also(cell);
    });
    for (std::size_t column = 0; column != Columns; ++column) {
        coefficients[column] += sums[column / 4][column - offset(column / 4)];
    }
}

}  // namespace

Panel::Panel(const std::vector<Block>& blocks, std::size_t peaks, const Basis& basis,
             simd::Path path)
    : cells_(basis.cells),
      lines_((basis.cells + Line::cells - 1) / Line::cells),
      vectors_((basis.width + basis.label_width + lanes - 1) / lanes),
      path_(path),
      overlaps_(overlaps_for(path)),
      bits_((peaks + tile_side) * lines_),
      coefficients_((peaks + tile_side) * vectors_),
      open_(peaks),
      log_odds_(peaks),
      chance_(peaks) {
    check(cells_ > 0, "the basis has no cells");
    for (std::size_t n = 0; basis.label_columns && n < 2 * cells_; ++n) {
        check(static_cast<std::size_t>(basis.label_columns[n]) < basis.label_width,
              "a label's column is outside the basis");
    }
    std::size_t first_cell = 0;
    for (const Block& block : blocks) {
        check(block.peaks == peaks, "the blocks differ in their peaks");
        check(block.cell_count <= cells_ - first_cell, "the blocks have more cells than the basis");
        block.check_peaks();
        run_on(path, [&] { add(block, first_cell, basis); });
        first_cell += block.cell_count;
    }
    check(first_cell == cells_, "the blocks have fewer cells than the basis");
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        double fitted;
        fitted_products<1>(peak, *this, peak, &fitted);
        chance_[peak] = std::min(fitted / std::max(open_[peak], 1.0), 1.0);
        log_odds_[peak] = std::log((open_[peak] + 0.5) / (cells_ - open_[peak] + 0.5));
    }
}

void Panel::add(const Block& block, std::size_t first_cell, const Basis& basis) {
    const std::size_t width = basis.width;
    const double* rows = basis.values + first_cell * width;
    for (std::size_t peak = 0; peak < peaks(); ++peak) {
        open_[peak] += block.last[peak] - block.first[peak];
        auto* sums = reinterpret_cast<double*>(coefficients_.data() + peak * vectors_);
        auto* words = reinterpret_cast<std::uint64_t*>(bits_.data() + peak * lines_);
        // Cells ascend, so a word is built in a register: reading it back would wait for its store.
        std::size_t last = first_cell / 64;
        std::uint64_t word = words[last];
        add_rows(width, block, peak, rows, width, sums, [&](std::size_t cell) {
            const std::size_t bit = first_cell + cell;
            word = (word & -std::uint64_t{bit / 64 == last}) | std::uint64_t{1} << bit % 64;
            words[last = bit / 64] = word;
        });
        for (std::size_t done = most_columns; done < width; done += most_columns) {
            add_rows(width - done, block, peak, rows + done, width, sums + done, [](auto) {});
        }
        if (basis.label_columns == nullptr) continue;
        const std::int32_t* columns = basis.label_columns + 2 * first_cell;
        const double* values = basis.label_values + 2 * first_cell;
        block.each_open(peak, [=](std::size_t cell) {
            sums[width + columns[2 * cell]] += values[2 * cell];
            sums[width + columns[2 * cell + 1]] += values[2 * cell + 1];
        });
    }
}

bool Panel::has_basis_like(const Panel& other) const {
    return cells_ == other.cells_ && vectors_ == other.vectors_;
}

double Panel::both_open(std::size_t i, const Panel& other, std::size_t j) const {
    return overlaps_.pair(bits_.data() + i * lines_, other.bits_.data() + j * lines_, lines_);
}

template <std::size_t Count>
void Panel::fitted_products(std::size_t i, const Panel& other, std::size_t j, double* out) const {
    const Lanes* a = coefficients_.data() + i * vectors_;
    const Lanes* b = other.coefficients_.data() + j * vectors_;
    Lanes sums[Count] = {};
    for (std::size_t at = 0; at < vectors_; ++at) {
        for (std::size_t n = 0; n < Count; ++n) {
            sums[n].values += a[at].values * b[n * vectors_ + at].values;
        }
    }
    for (std::size_t n = 0; n < Count; ++n) {
        const auto& sum = sums[n].values;
        out[n] = (sum[0] + sum[2]) + (sum[1] + sum[3]);
    }
}

// The covariances of `tile_side` peaks from i on with as many from j on, in rows `row` apart.
void Panel::tile(std::size_t i, const Panel& other, std::size_t j, double* out,
                 std::size_t row) const {
    std::uint32_t both[tile_side * tile_side];
    overlaps_.tile(bits_.data() + i * lines_, other.bits_.data() + j * lines_, lines_, both);
    const double cells = cells_;
    for (std::size_t down = 0; down < tile_side; ++down) {
        double fitted[tile_side];
        fitted_products<tile_side>(i + down, other, j, fitted);
        for (std::size_t n = 0; n < tile_side; ++n) {
            out[down * row + n] = (both[down * tile_side + n] - fitted[n]) / cells;
        }
    }
}

void Panel::covariances(const Panel& other, const Pairs& pairs, double* out) const {
    std::vector<double> strip;
    run_on(path_, [&] {
        for (std::size_t start = 0, end = 0; start < pairs.count; start = end) {
            // The pairs of the next few left peaks, and the rectangle that holds them.
            const std::size_t top = pairs.left[start];
            std::int64_t low = pairs.right[start], high = low;
            for (; end < pairs.count && pairs.left[end] - top < tile_side; ++end) {
                low = std::min(low, pairs.right[end]);
                high = std::max(high, pairs.right[end]);
            }
            const std::size_t row = ((high - low) / tile_side + 1) * tile_side;
            if (2 * (end - start) < row * tile_side) {
                for (std::size_t n = start; n < end; ++n) {
                    fitted_products<1>(pairs.left[n], other, pairs.right[n], out + n);
                    out[n] = (both_open(pairs.left[n], other, pairs.right[n]) - out[n]) / cells_;
                }
                continue;
            }
            strip.resize(std::max(strip.size(), row * tile_side));
            for (std::size_t at = 0; at < row; at += tile_side) {
                tile(top, other, low + at, strip.data() + at, row);
            }
            for (std::size_t n = start; n < end; ++n) {
                out[n] = strip[(pairs.left[n] - top) * row + (pairs.right[n] - low)];
            }
        }
    });
}

void Panel::moments(const Panel& other, const Pairs& pairs, Moments* out,
                    std::size_t stride) const {
    run_on(path_, [&] {
        for (std::size_t n = 0; n < pairs.count; ++n) {
            const std::size_t i = pairs.left[n], j = pairs.right[n];
            double fitted;
            fitted_products<1>(i, other, j, &fitted);
            const double independent = open_[i] * other.open_[j] / cells_;
            const double expected = std::max(fitted, least_share_of_independent * independent);
            const double p = chance_[i], q = other.chance_[j];
            out[n * stride] = {both_open(i, other, j) - std::max(fitted, 0.0),
                               expected,
                               expected * (1 - p) * (1 - q),
                               std::max((1 - 2 * p) * (1 - 2 * q), least_skew),
                               {log_odds_[i], other.log_odds_[j]}};
        }
    });
}

void squared_gradients(const Panels& left, const Panels& right, const Pairs& pairs,
                       const double* weights, const double* thresholds, double* out) {
    std::fill_n(out, pairs.count, 0.0);
    std::vector<double> own(pairs.count);
    for (std::size_t k = 0; k < left.size(); ++k) {
        left[k]->covariances(*right[k], pairs, own.data());
        for (std::size_t n = 0; n < pairs.count; ++n) {
            const double beyond = std::abs(own[n]) * weights[k] - thresholds[n];
            const double gradient = (beyond + std::abs(beyond)) / 2;  // no branch to mispredict
            out[n] += gradient * gradient;
        }
    }
}

}  // namespace pyreg::covariance
