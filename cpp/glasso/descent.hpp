// Block coordinate descent, one column of all groups at a time.
//
// With the rest of the fitted covariance W held, column j is a penalised regression of peak j on
// the others: W[:, j] = W beta, and the precisions are -beta / noise and, on the diagonal,
// 1 / noise, where noise = S_jj - beta' W beta. W stays positive definite while noise is positive.
#pragma once

#include "glasso/lanes.hpp"
#include "glasso/quadratic.hpp"

namespace pyreg::glasso {
namespace {

template <class Real, size_t Lanes>
class Descent {
public:
    Descent(const Component& component, const Estimate* start, Heartbeat& heartbeat)
        : matrices_(component),
          size_(component.size()),
          groups_(component.groups()),
          l2_(Real(component.l2())),
          columns_(size_),
          noise_(size_ * width()),
          product_(matrices_.stride()),
          squares_(size_ * Lanes),
          shrunk_(width()),
          curvature_(width()),
          thresholds_(size_),
          row_sum_(size_),
          heartbeat_(heartbeat) {
        for (size_t j = 0; j < size_; ++j) {
            for (size_t b = 0; b < blocks(); ++b) matrices_.variance(j, b).store(noise(j, b));
        }
        if (start && matrices_.move_towards(component, *start, heartbeat)) adopt(*start);
    }

    // Solves each column until its steps are below `goal`. Returns the largest step, as a change
    // of correlation; infinite if the arithmetic has broken down.
    double sweep(double goal) {
        Real change = 0;
        for (size_t j = 0; j < size_ && change < kInfinity; ++j) {
            change = std::max(change, solve_column(j, Real(goal)));
        }
        return change;
    }

    // The largest ratio of a peak's variance to its noise, which measures ill-conditioning.
    double inflation() {
        Real worst = 1;
        for (size_t j = 0; j < size_; ++j) worst = std::max(worst, inflation(j));
        return worst;
    }

    std::vector<size_t> peaks_above(double least_inflation) {
        std::vector<size_t> peaks;
        for (size_t j = 0; j < size_; ++j) {
            if (inflation(j) > least_inflation) peaks.push_back(j);
        }
        return peaks;
    }

    LaneMatrices<Real, Lanes>& matrices() { return matrices_; }

    Estimate estimate() const {
        EstimateBuilder builder(size_);
        for (size_t k = 0; k < groups_; ++k) {
            const auto precision = [&](size_t j) { return 1 / double(noise_[j * width() + k]); };
            for (unsigned j = 0; j < size_; ++j) {
                const Column& column = columns_[j];
                const double own = precision(j);
                for (size_t a = 0; a < column.peaks.size(); ++a) {
                    builder.add(column.peaks[a], j, -column.betas[a * width() + k] * own);
                }
            }
            builder.end_group(precision);
        }
        return builder.take();
    }

private:
    using P = Pack<Real, Lanes>;

    static constexpr Real kSmallestMargin = 100 * std::numeric_limits<Real>::epsilon();
    static constexpr int kMaxRounds = 30;
    static constexpr size_t kMaxNewtonRounds = 20;
    static constexpr int kMaxNewtonSteps = 30;

    // The active set of a column: the peaks that have, or are about to get, a coefficient.
    struct Column {
        std::vector<unsigned> peaks;
        std::vector<Real> betas;  // peaks x width
        std::vector<Real> norms;  // of each peak's precisions over the groups
    };

    size_t blocks() const { return matrices_.blocks(); }
    size_t width() const { return blocks() * Lanes; }
    Real* noise(size_t j, size_t block) { return &noise_[j * width() + block * Lanes]; }
    Real* beta(Column& column, size_t a, size_t block) const {
        return column.betas.data() + a * width() + block * Lanes;
    }

    void activate(Column& column, size_t peak) {
        if (column.peaks.capacity() == 0) {
            const size_t likely = std::min<size_t>(size_, 16);
            column.peaks.reserve(likely);
            column.norms.reserve(likely);
            column.betas.reserve(likely * width());
        }
        column.peaks.push_back(unsigned(peak));
        column.norms.push_back(0);
        column.betas.resize(column.peaks.size() * width());
    }

    void adopt(const Estimate& start) {
        const std::vector<double> norms = pair_norms(start);
        std::vector<unsigned> slots(size_ * size_);  // in the active sets
        for (size_t j = 0; j < size_; ++j) {
            for (size_t i = 0; i < size_; ++i) {
                const double norm = norms[std::min(i, j) * size_ + std::max(i, j)];
                if (norm == 0) continue;
                slots[j * size_ + i] = unsigned(columns_[j].peaks.size());
                activate(columns_[j], i);
                columns_[j].norms.back() = Real(norm);
            }
        }
        for (size_t k = 0; k < groups_; ++k) {
            const std::vector<double>& diagonal = start[k].diagonal;
            for (const auto& [low, high, value] : start[k].entries) {
                if (norms[low * size_ + high] == 0) continue;  // its square underflows
                for (const auto& [i, j] : {std::pair{low, high}, std::pair{high, low}}) {
                    beta(columns_[j], slots[j * size_ + i], 0)[k] = Real(-value / diagonal[j]);
                }
            }
            for (size_t j = 0; j < size_; ++j) {
                noise(j, 0)[k] = std::min(noise(j, 0)[k], Real(1 / diagonal[j]));
            }
        }
    }

    Real solve_column(size_t j, Real goal) {
        Column& column = columns_[j];
        Real change = 0;
        for (int round = 0; round < kMaxRounds; ++round) {
            // The better the others predict a peak, the less error it takes to make W indefinite.
            const Real margin = Real(0.1) / inflation(j), enough = std::min(goal, margin);
            if (margin < kSmallestMargin) return Real(kInfinity);
            const size_t patience = 4 + column.peaks.size() / 4;  // about a Newton step's cost
            for (size_t pass = 1; pass <= kMaxNewtonRounds * patience; ++pass) {
                steps_.resize(column.peaks.size());
                const Real step = improve(j, steps_.size(), [](size_t a) { return a; });
                change = std::max(change, step);
                if (step <= enough) break;
                if (pass >= 3) improve_slowest(j, step, enough);
                if (pass % patience != 0) continue;
                for (size_t k = 0; k < groups_; ++k) newton_step(j, k);
            }
            drop_zeros(column);
            multiply(column);
            const Real noise_change = update_noise(j);
            if (std::isnan(noise_change)) return Real(kInfinity);
            const Real violation = activate_violators(j);
            change = std::max(change, violation);
            if (violation <= enough && noise_change < Real(0.5)) {
                matrices_.set_fitted(j, product_.data());
                return change;
            }
        }
        return std::max(change, goal);
    }

    Real inflation(size_t j) {
        P ratio{};
        for (size_t b = 0; b < blocks(); ++b) {
            ratio = max(ratio, matrices_.variance(j, b) / P::load(noise(j, b)));
        }
        return largest(ratio);
    }

    // A few collinear peaks can crawl long after the rest have settled. They go on alone, for up to
    // the cost of four passes.
    void improve_slowest(size_t j, Real largest_step, Real enough) {
        slowest_.clear();
        for (size_t a = 0; a < steps_.size(); ++a) {
            if (steps_[a] > Real(0.2) * largest_step) slowest_.push_back(a);
        }
        if (slowest_.empty() || 4 * slowest_.size() > steps_.size()) return;
        const auto slot = [&](size_t n) { return slowest_[n]; };
        for (size_t pass = 0; pass < 4 * steps_.size() / slowest_.size(); ++pass) {
            if (improve(j, slowest_.size(), slot) <= Real(0.25) * enough) break;
        }
    }

    // One pass of exact coordinate steps over `count` slots of the active set. Returns the largest.
    template <class Slot>
    Real improve(size_t j, size_t count, Slot slot) {
        Column& column = columns_[j];
        heartbeat_.add_work(count * column.peaks.size() * (width() + 8));
        Real largest_step = 0;
        for (size_t n = 0; n < count; ++n) {
            const size_t a = slot(n);
            P steps{};
            const size_t i = column.peaks[a];
            P squares{};
            for (size_t b = 0; b < blocks(); ++b) {
                const P own = matrices_.variance(i, b), weight = matrices_.weight(b);
                const P target = matrices_.entry(matrices_.observed(j), i, b) +
                                 own * P::load(beta(column, a, b));
                const P shrunk =
                    shrink(weight * (target - predict(column, i, b)), matrices_.l1(j)[i]);
                shrunk.store(&shrunk_[b * Lanes]);
                (weight * own * P::load(noise(j, b))).store(&curvature_[b * Lanes]);
                squares = squares + shrunk * shrunk;
            }
            const Real norm = column.norms[a] = group_norm(sum(squares), column.norms[a]);
            for (size_t b = 0; b < blocks(); ++b) {
                P updated = P::load(&shrunk_[b * Lanes]);
                if constexpr (Lanes == 1) {
                    updated =
                        updated * (P::all(1) / (matrices_.weight(b) * matrices_.variance(i, b)));
                } else {
                    updated = updated * P::load(noise(j, b)) * P::all(norm) /
                              (P::load(&curvature_[b * Lanes]) * P::all(norm) + P::all(l2_));
                }
                const P unit = matrices_.deviation(i, b) / matrices_.deviation(j, b);
                steps = max(steps, abs(updated - P::load(beta(column, a, b))) * unit);
                updated.store(beta(column, a, b));
            }
            largest_step = std::max(largest_step, steps_[a] = largest(steps));
        }
        return largest_step;
    }

    // Minimises over a group's non-zero coefficients, with the group penalty bounded by a parabola.
    void newton_step(size_t j, size_t group) {
        Column& column = columns_[j];
        const auto coefficient = [&](size_t a) -> Real& { return beta(column, a, 0)[group]; };
        std::vector<size_t> support, places;
        for (size_t a = 0; a < column.peaks.size(); ++a) {
            if (coefficient(a) == 0 || column.norms[a] == 0) continue;
            support.push_back(a);
            places.push_back(matrices_.at(column.peaks[a], group));
        }
        const double weight = matrices_.weight(group / Lanes)[group % Lanes];
        Quadratic model(support.size(), heartbeat_);
        for (size_t r = 0; r < model.size; ++r) model.x[r] = coefficient(support[r]);
        for (size_t r = 0; r < model.size; ++r) {
            const size_t i = column.peaks[support[r]];
            const double l1 = matrices_.l1(j)[i] / weight;
            const double ridge = l2_ / (weight * noise(j, 0)[group] * column.norms[support[r]]);
            double gradient = std::copysign(l1, model.x[r]) - matrices_.observed(j)[places[r]];
            for (size_t c = 0; c < model.size; ++c) {
                model.row(r)[c] = matrices_.fitted(i)[places[c]] + (r == c ? ridge : 0);
                gradient += model.row(r)[c] * model.x[c];
            }
            model.gradient[r] = gradient;
            if (l1 > 0) (model.x[r] > 0 ? model.lowest : model.highest)[r] = 0;
        }
        model.minimise();
        for (size_t r = 0; r < model.size; ++r) coefficient(support[r]) = Real(model.x[r]);
    }

    // Entry i of W beta.
    P predict(Column& column, size_t i, size_t block) const {
        const Real* row = matrices_.fitted(i) + block * matrices_.plane;
        const Real* betas = beta(column, 0, block);
        const unsigned* peaks = column.peaks.data();
        const size_t count = column.peaks.size(), step = width();
        P even{}, odd{};
        for (size_t a = 0; a + 1 < count; a += 2) {
            even = even + P::load(row + peaks[a] * Lanes) * P::load(betas + a * step);
            odd = odd + P::load(row + peaks[a + 1] * Lanes) * P::load(betas + (a + 1) * step);
        }
        if (count % 2 != 0) {
            even = even +
                   P::load(row + peaks[count - 1] * Lanes) * P::load(betas + (count - 1) * step);
        }
        return even + odd;
    }

    // The r at which |shrunk / (curvature r + l2)| = 1, or 0. Newton's method runs on the
    // reciprocal, which is concave in r, and linear when the groups' curvatures are equal.
    Real group_norm(Real squares, Real norm) const {
        if constexpr (Lanes == 1) return squares;  // only tested against zero
        if (squares <= l2_ * l2_) return 0;
        for (int step = 0; step < kMaxNewtonSteps; ++step) {
            if (norm <= 0) {
                P steepest{};
                for (size_t b = 0; b < blocks(); ++b) {
                    steepest = max(steepest, P::load(&curvature_[b * Lanes]));
                }
                norm = (std::sqrt(squares) - l2_) / largest(steepest);
            }
            P lengths{}, slopes{};
            for (size_t b = 0; b < blocks(); ++b) {
                const P curvature = P::load(&curvature_[b * Lanes]);
                const P reciprocal = P::all(1) / (curvature * P::all(norm) + P::all(l2_));
                const P direction = P::load(&shrunk_[b * Lanes]) * reciprocal;
                lengths = lengths + direction * direction;
                slopes = slopes + direction * direction * (curvature * reciprocal);
            }
            const Real length = sum(lengths), error = std::sqrt(length) - 1;
            norm += error * (length / sum(slopes));
            if (std::abs(error) < Real(0.05)) break;  // this last step squares the error
        }
        return std::max(norm, Real{0});
    }

    void drop_zeros(Column& column) const {
        size_t kept = 0;
        for (size_t a = 0; a < column.peaks.size(); ++a) {
            column.peaks[kept] = column.peaks[a];
            for (size_t b = 0; b < blocks(); ++b)
                P::load(beta(column, a, b)).store(beta(column, kept, b));
            column.norms[kept] = column.norms[a];
            kept += column.norms[a] != 0;
        }
        column.peaks.resize(kept);
        column.norms.resize(kept);
        column.betas.resize(kept * width());
    }

    // product_ = W beta.
    void multiply(Column& column) {
        heartbeat_.add_work((column.peaks.size() + 8) * matrices_.stride());
        std::fill_n(product_.data(), matrices_.stride(), Real{0});
        for (size_t b = 0; b < blocks(); ++b) {
            const size_t offset = b * matrices_.plane;
            for (size_t a = 0; a < column.peaks.size(); ++a) {
                const P betas = P::load(beta(column, a, b));
                row_sum_.include(matrices_.fitted(column.peaks[a]) + offset, repeat(betas),
                                 sum(betas * betas) != 0);
            }
            row_sum_.add_to(product_.data() + offset, 0, matrices_.plane);
        }
    }

    // Returns the largest share by which the noise was too high: 1 or more if W would be
    // indefinite.
    Real update_noise(size_t j) {
        Column& column = columns_[j];
        P shortfall{}, total{};
        for (size_t b = 0; b < blocks(); ++b) {
            const P before = P::load(noise(j, b)), precision = P::all(1) / before;
            P explained{}, feedback{};
            for (size_t a = 0; a < column.peaks.size(); ++a) {
                const P betas = P::load(beta(column, a, b));
                explained =
                    explained + betas * matrices_.entry(product_.data(), column.peaks[a], b);
                if constexpr (Lanes > 1) {
                    const P direction = betas * precision * P::all(1 / column.norms[a]);
                    const P share = direction * direction;
                    feedback =
                        feedback + P::all(column.norms[a]) * share * max(P::all(1) - share, P{});
                }
            }
            // Less noise in a group draws more of the group penalty to it, which raises its noise.
            // Damping by that gain keeps the two from oscillating.
            const P gain = P::all(2 * l2_) * feedback / matrices_.weight(b);
            const P gap = before - (matrices_.variance(j, b) - explained);
            max(before - gap / (P::all(1) + gain), P::all(Real(0.25)) * before).store(noise(j, b));
            shortfall = max(shortfall, gap * precision);
            total = total + gap * precision;
        }
        return std::isfinite(sum(total)) ? largest(shortfall)
                                         : std::numeric_limits<Real>::quiet_NaN();
    }

    // Activates the peaks whose gradient the penalty cannot absorb. Returns the worst violation.
    Real activate_violators(size_t j) {
        Column& column = columns_[j];
        const size_t size = size_;
        Real* const thresholds = thresholds_.data();
        Real* const squares = squares_.data();
        std::copy_n(matrices_.l1(j), size, thresholds);
        thresholds[j] = Real(kInfinity);
        for (const unsigned i : column.peaks) thresholds[i] = Real(kInfinity);

        std::fill_n(squares, size * Lanes, Real{0});
        for (size_t b = 0; b < blocks(); ++b) {
            const Real* observed = matrices_.observed(j) + b * matrices_.plane;
            const Real* fitted = product_.data() + b * matrices_.plane;
            const P weight = matrices_.weight(b);
            for (size_t i = 0; i < size; ++i) {
                const P gap = P::load(observed + i * Lanes) - P::load(fitted + i * Lanes);
                const P over = shrink(weight * gap, thresholds[i]);
                (P::load(squares + i * Lanes) + over * over).store(squares + i * Lanes);
            }
        }
        const Real absorbed = l2_ * l2_;
        Real worst = 0;
        for (size_t i = 0; i < size; ++i) {
            if (!(sum(P::load(squares + i * Lanes)) > absorbed)) continue;
            activate(column, i);
            worst = std::max(worst, matrices_.violation(j, i, product_.data(), l2_));
        }
        return worst;
    }

    LaneMatrices<Real, Lanes> matrices_;
    const size_t size_, groups_;
    const Real l2_;
    std::vector<Column> columns_;
    std::vector<Real> noise_;  // size x width
    Aligned<Real> product_, squares_;
    std::vector<Real> shrunk_, curvature_, thresholds_;
    std::vector<Real> steps_;  // the last of each slot of the current column
    std::vector<size_t> slowest_;
    RowSum<Real> row_sum_;
    Heartbeat& heartbeat_;
};

}  // namespace
}  // namespace pyreg::glasso
