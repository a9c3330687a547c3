// A component's matrices with the groups side by side, so that one pack holds an entry of several
// groups. Groups come in blocks of `Lanes`. With fewer lanes than a register has, a register spans
// several peaks, so that few groups leave none of it idle.
#pragma once

#include "glasso/optimality.hpp"

namespace pyreg::glasso {
namespace {

template <class Real, size_t Lanes>
class LaneMatrices {
public:
    using P = Pack<Real, Lanes>;

    // The fitted covariances W start as the observed ones. Spare lanes hold the identity.
    explicit LaneMatrices(const Component& component)
        : size(component.size()),
          plane(round_up(size * Lanes, kFullPack<Real>)),
          blocks_(round_up(component.groups(), Lanes) / Lanes),
          observed_(size * stride()),
          fitted_(size * stride()),
          variances_(stride()),
          deviations_(stride()),
          weights_(blocks() * Lanes, 1),
          l1_(size * size) {
        std::fill_n(variances_.data(), stride(), Real{1});
        std::fill_n(deviations_.data(), stride(), Real{1});
        for (size_t k = 0; k < component.groups(); ++k) {
            weights_[k] = Real(component.weight(k));
            for (size_t i = 0; i < size; ++i) {
                variances_.data()[at(i, k)] = Real(component.covariance(k, i, i));
                deviations_.data()[at(i, k)] = std::sqrt(variances_.data()[at(i, k)]);
            }
        }
        for (size_t i = 0; i < size; ++i) fill_row(component, i);
        std::copy_n(observed_.data(), size * stride(), fitted_.data());
    }

    const size_t size;
    const size_t plane;  // the length of one block's part of a row

    size_t blocks() const { return Lanes < kFullPack<Real> ? 1 : blocks_; }
    size_t stride() const { return blocks() * plane; }
    // Where a group's entry for a peak lies in a row.
    size_t at(size_t peak, size_t group) const {
        return group / Lanes * plane + peak * Lanes + group % Lanes;
    }
    P entry(const Real* row, size_t peak, size_t block) const {
        return P::load(row + block * plane + peak * Lanes);
    }

    Real* observed(size_t peak) const { return observed_.data() + peak * stride(); }
    Real* fitted(size_t peak) const { return fitted_.data() + peak * stride(); }
    P variance(size_t peak, size_t block) const { return entry(variances_.data(), peak, block); }
    P deviation(size_t peak, size_t block) const { return entry(deviations_.data(), peak, block); }
    P weight(size_t block) const { return P::load(&weights_[block * Lanes]); }
    const Real* l1(size_t peak) const { return &l1_[peak * size]; }

    // By what correlation entry i of a candidate for W's row j is further from S than the
    // penalties allow.
    Real violation(size_t j, size_t i, const Real* candidate, Real l2) const {
        P squares{}, worst{};
        for (size_t b = 0; b < blocks(); ++b) {
            const P gap = entry(observed(j), i, b) - entry(candidate, i, b);
            const P over = shrink(weight(b) * gap, l1(j)[i]);
            squares = squares + over * over;
            worst = max(worst, abs(over) / (weight(b) * deviation(i, b) * deviation(j, b)));
        }
        const Real total = sum(squares);
        return total > l2 * l2 ? largest(worst) * (1 - l2 / std::sqrt(total)) : 0;
    }

    // Sets row and column j of W, but for the diagonal.
    void set_fitted(size_t j, const Real* values) {
        const size_t count = size, step = stride();
        for (size_t block = 0; block < blocks(); ++block) {
            const Real* from = values + block * plane;
            Real* row = fitted(j) + block * plane;
            Real* column = fitted(0) + block * plane + j * Lanes;
            for (size_t i = 0; i < count; ++i) P::load(from + i * Lanes).store(column + i * step);
            std::copy_n(from, plane, row);
            variance(j, block).store(row + j * Lanes);
        }
    }

    // Moves W from S towards the inverse of `start`, as far as the penalties allow: from beyond
    // that, a column's problem may have no solution. False, with W unchanged, for a bad start.
    bool move_towards(const Component& component, const Estimate& start, Heartbeat& heartbeat) {
        Inverse inverse(size, heartbeat);
        std::vector<double> rescale(size);
        double inflation = 1;
        for (size_t k = 0; k < component.groups(); ++k) {
            if (!inverse.compute(start[k])) {
                std::copy_n(observed_.data(), size * stride(), fitted_.data());
                return false;
            }
            for (size_t i = 0; i < size; ++i) {
                const double variance = inverse.row(i)[i];
                rescale[i] = std::sqrt(component.covariance(k, i, i) / variance);
                inflation = std::max(inflation, variance * start[k].diagonal[i]);
            }
            for (size_t i = 0; i < size; ++i) {
                Real* row = fitted(i) + at(0, k);
                const double* from = inverse.row(i);
                for (size_t j = i + 1; j < size; ++j) {
                    row[j * Lanes] = Real(from[j] * rescale[i] * rescale[j]);
                }
            }
        }
        const P share = P::all(feasible_share(Real(component.l2()), Real(kSlack / inflation)));
        for (size_t i = 0; i < size; ++i) {
            for (size_t block = 0; block < blocks(); ++block) {
                for (size_t j = i + 1; j < size; ++j) {
                    const P from = entry(observed(i), j, block);
                    const P value = from + share * (entry(fitted(i), j, block) - from);
                    value.store(fitted(i) + block * plane + j * Lanes);
                    value.store(fitted(j) + block * plane + i * Lanes);
                }
            }
        }
        return true;
    }

private:
    // The correlation by which a warm start may be infeasible, if no peak predicts another.
    static constexpr double kSlack = 0.02;

    // Reads only the upper triangle, so earlier rows must be filled.
    void fill_row(const Component& component, size_t i) {
        Real* row = observed(i);
        std::fill_n(row, stride(), Real{0});
        for (size_t k = 0; k < component.groups(); ++k) {
            Real* lane = row + at(0, k);
            for (size_t j = i + 1; j < size; ++j) {
                lane[j * Lanes] = Real(component.covariance(k, i, j));
            }
        }
        for (size_t block = 0; block < blocks(); ++block) {
            Real* part = row + block * plane;
            for (size_t j = 0; j < i; ++j) entry(observed(j), i, block).store(part + j * Lanes);
            variance(i, block).store(part + i * Lanes);
        }
        for (size_t j = i + 1; j < size; ++j) {
            l1_[i * size + j] = l1_[j * size + i] = Real(component.l1(i, j));
        }
    }

    // A share of W - S whose every entry is a subgradient of the penalty, give or take `slack`.
    Real feasible_share(Real l2, Real slack) const {
        Real share = 1;
        for (size_t i = 0; i < size; ++i) {
            for (size_t j = i + 1; j < size; ++j) {
                P squares{}, highest{};
                for (size_t block = 0; block < blocks(); ++block) {
                    const P gap = abs(entry(fitted(i), j, block) - entry(observed(i), j, block));
                    const P allowed = P::all(slack) * deviation(i, block) * deviation(j, block);
                    const P gradient = weight(block) * max(gap - allowed, P{});
                    const P over = shrink(gradient, l1(i)[j]);
                    squares = squares + over * over;
                    highest = max(highest, gradient);
                }
                if (sum(squares) <= l2 * l2) continue;
                // The excess over l1 is convex in the share, so it lies below this chord.
                const Real within_l1 = l1(i)[j] / largest(highest);
                share = std::min(share, within_l1 + (1 - within_l1) * l2 / std::sqrt(sum(squares)));
            }
        }
        return share;
    }

    size_t blocks_;
    Aligned<Real> observed_, fitted_, variances_, deviations_;
    std::vector<Real> weights_, l1_;
};

}  // namespace
}  // namespace pyreg::glasso
