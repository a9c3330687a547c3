// Inverts one group's matrix at a time, by an LDL' factorisation in blocks of rows that skips
// zeros.
#pragma once

#include "glasso/pack.hpp"

namespace pyreg::glasso {
namespace {

class Inverse {
public:
    Inverse(size_t size, Heartbeat& heartbeat)
        : size_(size),
          end_(round_up(size_, kLine)),
          stride_(end_ | kLine),  // an odd number of lines, so that a column spreads over the cache
          block_(size_ > kFitsCache ? 4 * kRows : kRows),
          batch_(size_ > kFitsCache ? 32 : size_),
          matrix_(end_ * stride_),
          reciprocals_(size_),
          factors_(block_ * stride_),
          sources_(batch_ + 1),
          heartbeat_(heartbeat) {}

    // False if the matrix is not positive definite.
    bool compute(const Precision& precision) {
        std::fill_n(matrix_.data(), end_ * stride_, 0.0);
        for (size_t i = 0; i < size_; ++i) row(i)[i] = precision.diagonal[i];
        for (const auto& [i, j, value] : precision.entries) row(i)[j] = value;
        return factorise() && substitute();
    }

    template <class Entry>
    bool compute_dense(Entry entry) {
        std::fill_n(matrix_.data(), end_ * stride_, 0.0);
        for (size_t i = 0; i < size_; ++i) {
            for (size_t j = i; j < size_; ++j) row(i)[j] = entry(i, j);
        }
        return factorise() && substitute();
    }

    double* row(size_t i) const { return matrix_.data() + i * stride_; }

private:
    static constexpr size_t kLine = kFullPack<double>, kRows = 4, kFitsCache = 200;
    using Four = Pack<double, 4>;

    struct Source {
        const double* row;
        double factors[kRows];
    };

    // Adds factor(j, k) times row k, for k in [from, to), to each row j of the block at `first`.
    // Only columns from `begin` count; what is left before them is never used.
    template <class Factor>
    void add_to_block(size_t first, size_t from, size_t to, size_t begin, Factor factor) {
        heartbeat_.add_work(block_ * (to - from) * (size_ - begin));
        for (; from < to; from += batch_) {
            for (size_t j = first; j < std::min(first + block_, size_); j += kRows) {
                Source* source = sources_.data();
                for (size_t k = from; k < std::min(from + batch_, to); ++k) {
                    double total = 0;
                    for (size_t r = 0; r < kRows; ++r) {
                        total += std::abs(source->factors[r] = factor(j + r, k));
                    }
                    source->row = row(k);
                    source += total != 0;
                }
                if (source != sources_.data()) add_sources(row(j), source, begin);
            }
        }
    }

    void add_sources(double* rows, const Source* last, size_t begin) const {
        constexpr size_t kStep = 2 * kRegisterBytes / sizeof(double);
        using P = Pack<double, kStep>;
        const size_t stride = stride_, end = end_;
        for (size_t i = begin / kLine * kLine; i < end; i += kStep) {
            P sums[kRows];
            for (size_t r = 0; r < kRows; ++r) sums[r] = P::load(rows + r * stride + i);
            for (const Source* source = sources_.data(); source != last; ++source) {
                const P values = P::load(source->row + i);
                for (size_t r = 0; r < kRows; ++r) {
                    sums[r] = sums[r] + P::all(source->factors[r]) * values;
                }
            }
            for (size_t r = 0; r < kRows; ++r) sums[r].store(rows + r * stride + i);
        }
    }

    // `begin` is a multiple of four.
    void add_row(double* to, const double* from, double factor, size_t begin) const {
        if (factor == 0) return;
        for (size_t i = begin, end = end_; i < end; i += 4) {
            (Four::load(to + i) + Four::all(factor) * Four::load(from + i)).store(to + i);
        }
    }

    double dot(const double* a, const double* b, size_t begin) const {
        Four total{};
        for (size_t i = begin; i < end_; i += 4)
            total = total + Four::load(a + i) * Four::load(b + i);
        return sum(total);
    }

    // Leaves D L' in the upper triangle.
    bool factorise() {
        const auto factor = [&](size_t j, size_t k) { return -row(k)[j] * reciprocals_[k]; };
        for (size_t first = 0; first < size_; first += block_) {
            add_to_block(first, 0, first, first, factor);
            for (size_t j = first; j < std::min(first + block_, size_); ++j) {
                for (size_t k = first; k < j; ++k) add_row(row(j), row(k), factor(j, k), first);
                if (!(row(j)[j] > 0 && row(j)[j] < kInfinity)) return false;
                reciprocals_[j] = 1 / row(j)[j];
            }
        }
        return true;
    }

    // Replaces the factor by the inverse, from the last block up.
    bool substitute() {
        for (size_t first = round_up(size_, block_); first > 0;) {
            const size_t after = first, last = std::min(after, size_);
            first -= block_;
            const auto factors = [&](size_t j) { return &factors_[(j - first) * stride_]; };
            for (size_t j = first; j < last; ++j) {
                const double scale = -reciprocals_[j];
                for (size_t k = first; k < end_; ++k) {
                    factors(j)[k] = scale * std::exchange(row(j)[k], 0.0);
                }
            }
            add_to_block(first, last, size_, last,
                         [&](size_t j, size_t k) { return factors(j)[k]; });
            for (size_t j = last; j-- > first;) {
                for (size_t k = j + 1; k < last; ++k) add_row(row(j), row(k), factors(j)[k], after);
                // Within the block, the inverse's symmetry turns its columns into rows.
                for (size_t i = last; i-- > j;) {
                    double entry = dot(factors(j), row(i), after) + (i == j ? reciprocals_[j] : 0);
                    for (size_t k = j + 1; k < last; ++k) entry += factors(j)[k] * row(i)[k];
                    row(i)[j] = row(j)[i] = entry;
                }
                if (!std::isfinite(row(j)[j])) return false;
            }
            for (size_t k = last; k < size_; ++k) {
                for (size_t j = first; j < last; j += kRows) {
                    for (size_t r = j; r < j + kRows; ++r) row(k)[r] = row(r)[k];
                }
            }
        }
        return true;
    }

    size_t size_, end_, stride_, block_, batch_;
    Aligned<double> matrix_;
    std::vector<double> reciprocals_, factors_;
    std::vector<Source> sources_;
    Heartbeat& heartbeat_;
};

}  // namespace
}  // namespace pyreg::glasso
