#include "covariance/panel.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "covariance/overlap.hpp"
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

Panel::Panel(const std::vector<Block>& blocks, std::size_t peaks, std::size_t right_peaks,
             const Basis& basis, simd::Path path)
    : cells_(basis.cells),
      right_peaks_(std::min(right_peaks, peaks)),
      vectors_((basis.width + basis.label_width + lanes - 1) / lanes),
      path_(path),
      starts_(peaks + 1),
      words_((right_peaks_ + peaks_per_word - 1) / peaks_per_word),
      coefficients_(peaks * vectors_),
      open_(peaks),
      log_odds_(peaks),
      chance_(peaks) {
    check(cells_ > 0 && cells_ < INT32_MAX, "the basis has no cells, or too many");
    for (std::size_t n = 0; basis.label_columns && n < 2 * cells_; ++n) {
        check(static_cast<std::size_t>(basis.label_columns[n]) < basis.label_width,
              "a label's column is outside the basis");
    }
    for (const Block& block : blocks) {
        check(block.peaks == peaks, "the blocks differ in their peaks");
        block.check_peaks();
    }
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        std::size_t room = cells_per_step - 1;
        for (const Block& block : blocks) room += block.last[peak] - block.first[peak];
        starts_[peak + 1] = starts_[peak] + room - room % cells_per_step;
    }
    lists_.assign(starts_.back(), cells_);
    for (auto& words : words_) words.resize(cells_ + 1);
    std::size_t first_cell = 0;
    for (const Block& block : blocks) {
        check(block.cell_count <= cells_ - first_cell, "the blocks have more cells than the basis");
        run_on(path, [&] { add(block, first_cell, basis); });
        first_cell += block.cell_count;
    }
    check(first_cell == cells_, "the blocks have fewer cells than the basis");
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        const double fitted = fitted_product(peak, *this, peak);
        chance_[peak] = std::min(fitted / std::max(open_[peak], 1.0), 1.0);
        log_odds_[peak] = std::log((open_[peak] + 0.5) / (cells_ - open_[peak] + 0.5));
    }
}

void Panel::add(const Block& block, std::size_t first_cell, const Basis& basis) {
    const std::size_t width = basis.width;
    const double* rows = basis.values + first_cell * width;
    for (std::size_t peak = 0; peak < peaks(); ++peak) {
        std::uint32_t* next = lists_.data() + starts_[peak] + std::size_t(open_[peak]);
        open_[peak] += block.last[peak] - block.first[peak];
        auto* sums = reinterpret_cast<double*>(coefficients_.data() + peak * vectors_);
        add_rows(width, block, peak, rows, width, sums,
                 [&](std::size_t cell) { *next++ = first_cell + cell; });
        if (peak < right_peaks_) {
            std::uint64_t* words = words_[peak / peaks_per_word].data() + first_cell;
            block.each_open(peak, [=, bit = bit_of(peak)](auto cell) { words[cell] |= bit; });
        }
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

double Panel::fitted_product(std::size_t i, const Panel& other, std::size_t j) const {
    const Lanes* a = coefficients_.data() + i * vectors_;
    const Lanes* b = other.coefficients_.data() + j * vectors_;
    Lanes sum = {};
    for (std::size_t at = 0; at < vectors_; ++at) sum.values += a[at].values * b[at].values;
    return (sum.values[0] + sum.values[2]) + (sum.values[1] + sum.values[3]);
}

double Panel::summed_variance() const {
    double sum = 0;
    for (std::size_t n = 0; n < peaks(); ++n) sum += open_[n] - fitted_product(n, *this, n);
    return sum / cells_;
}

template <typename Visit>
void Panel::each_pair(const Panel& other, const Pairs& pairs, Visit visit) const {
    run_on(path_, [&] {
        for (std::size_t n = 0; n < pairs.count;) {
            const std::size_t i = pairs.left[n], word = pairs.right[n] / peaks_per_word;
            std::uint32_t counts[peaks_per_word];
            count_overlaps(lists_.data() + starts_[i], lists_.data() + starts_[i + 1],
                           other.words_[word].data(), counts);
            for (; n < pairs.count && std::size_t(pairs.left[n]) == i; ++n) {
                const std::size_t j = pairs.right[n];
                if (j / peaks_per_word != word) break;
                visit(n, double(counts[j % peaks_per_word]), fitted_product(i, other, j));
            }
        }
    });
}

void Panel::covariances(const Panel& other, const Pairs& pairs, double* out) const {
    const double share = 1.0 / cells_;
    each_pair(other, pairs,
              [=](std::size_t n, double both, double fitted) { out[n] = (both - fitted) * share; });
}

void Panel::moments(const Panel& other, const Pairs& pairs, Moments* out,
                    std::size_t stride) const {
    const double share = 1.0 / cells_;
    each_pair(other, pairs, [&](std::size_t n, double both, double fitted) {
        const std::size_t i = pairs.left[n], j = pairs.right[n];
        const double independent = open_[i] * other.open_[j] * share;
        const double expected = std::max(fitted, least_share_of_independent * independent);
        const double p = chance_[i], q = other.chance_[j];
        out[n * stride] = {both - std::max(fitted, 0.0),
                           expected,
                           expected * (1 - p) * (1 - q),
                           std::max((1 - 2 * p) * (1 - 2 * q), least_skew),
                           {log_odds_[i], other.log_odds_[j]}};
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
