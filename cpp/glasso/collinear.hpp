// The way out when a window has sets of nearly collinear peaks, such as two pairs of twins. The
// covariances between two sets can only move together, which one column at a time does in tiny
// steps. So W takes a Newton step among those peaks, found for one pair of sets at a time.
#pragma once

#include "glasso/block.hpp"
#include "glasso/lanes.hpp"

namespace pyreg::glasso {
namespace {

constexpr double kCollinear = 5;  // variance over noise

template <size_t Lanes>
class CollinearStep {
public:
    // `peaks` are those that the others predict well in some group.
    CollinearStep(LaneMatrices<double, Lanes>& matrices, const Component& component,
                  std::vector<size_t> peaks, Heartbeat& heartbeat)
        : matrices_(matrices),
          component_(component),
          peaks_(std::move(peaks)),
          size_(peaks_.size()),
          groups_(component.groups()),
          precisions_(groups_ * size_ * size_),
          moves_(precisions_),
          products_(precisions_),
          heartbeat_(heartbeat) {}

    // Sets are cut into parts of at most `most` peaks. A block costs the sixth power of that, so
    // a set that is large for the window's inflation is left to the sweeps.
    void take(size_t most, double inflation) {
        if (!invert()) return;
        const std::vector<std::vector<size_t>> sets =
            collinear_sets(most, std::max(3.0, inflation / 4));
        if (sets.empty()) return;
        for (size_t a = 0; a < sets.size(); ++a) {
            for (size_t b = a; b < sets.size(); ++b) solve_block(sets[a], sets[b]);
        }
        // A step that is damped by a bound on its relative size keeps W definite, and still gains.
        const double length = 1 / (1 + largest_eigenvalue());
        if (!(length > 0)) return;
        for (size_t k = 0; k < groups_; ++k) {
            for (size_t i = 0; i < size_; ++i) {
                for (size_t j = 0; j < size_; ++j)
                    fitted(k, i, j) += length * moves_[row(k, i) + j];
            }
        }
    }

private:
    size_t row(size_t group, size_t i) const { return (group * size_ + i) * size_; }
    double& fitted(size_t group, size_t i, size_t j) {
        return matrices_.fitted(peaks_[i])[matrices_.at(peaks_[j], group)];
    }

    bool invert() {
        Inverse inverse(component_.size(), heartbeat_);
        for (size_t k = 0; k < groups_; ++k) {
            const auto entry = [&](size_t i, size_t j) {
                return matrices_.fitted(i)[matrices_.at(j, k)];
            };
            if (!inverse.compute_dense(entry)) return false;
            for (size_t i = 0; i < size_; ++i) {
                for (size_t j = 0; j < size_; ++j) {
                    precisions_[row(k, i) + j] = inverse.row(peaks_[i])[peaks_[j]];
                }
            }
        }
        return true;
    }

    // Joins the peaks whose precision is large in some group, the largest first.
    std::vector<std::vector<size_t>> collinear_sets(size_t most, double worthwhile) {
        std::vector<std::tuple<double, size_t, size_t>> ties;
        for (size_t i = 0; i < size_; ++i) {
            for (size_t j = i + 1; j < size_; ++j) {
                double strength = 0;
                for (size_t k = 0; k < groups_; ++k) {
                    const double own = precisions_[row(k, i) + j];
                    strength = std::max(strength, own * own * fitted(k, i, i) * fitted(k, j, j));
                }
                if (strength > 0.5) ties.emplace_back(-strength, i, j);
            }
        }
        std::sort(ties.begin(), ties.end());
        std::vector<std::vector<size_t>> sets(size_);
        std::vector<size_t> home(size_);
        for (size_t i = 0; i < size_; ++i) sets[home[i] = i] = {i};
        for (const auto& [strength, i, j] : ties) {
            const size_t to = home[i], from = home[j];
            if (to == from || sets[to].size() + sets[from].size() > most) continue;
            for (const size_t peak : std::exchange(sets[from], {})) {
                sets[home[peak] = to].push_back(peak);
            }
        }
        // A lone peak's column moves freely as it is.
        const auto useless = [&](const auto& set) {
            return set.size() < 2 || set.size() > worthwhile;
        };
        sets.erase(std::remove_if(sets.begin(), sets.end(), useless), sets.end());
        return sets;
    }

    // Minimises the quadratic model of -log det W over the entries between two sets, or within one.
    void solve_block(const std::vector<size_t>& left, const std::vector<size_t>& right) {
        std::vector<std::pair<size_t, size_t>> entries;
        for (const size_t i : left) {
            for (const size_t j : right) {
                const bool fixed = component_.l2() == 0 && matrices_.l1(peaks_[i])[peaks_[j]] == 0;
                if ((&left != &right || i < j) && !fixed) entries.emplace_back(i, j);
            }
        }
        const size_t count = entries.size();
        if (count == 0) return;
        heartbeat_.add_work(groups_ * count * (4 * size_ + 1000));
        Block block(groups_, count, component_.l2(), heartbeat_);
        for (size_t k = 0, at = 0; k < groups_; ++k) {
            const double weight = component_.weight(k);
            for (size_t r = 0; r < count; ++r, ++at) {
                const auto [i, j] = entries[r];
                const double *own = &precisions_[row(k, i)], *other = &precisions_[row(k, j)];
                const double observed = matrices_.observed(peaks_[i])[matrices_.at(peaks_[j], k)];
                const double unit = weight * std::sqrt(fitted(k, i, i) * fitted(k, j, j));
                block.l1[r] = matrices_.l1(peaks_[i])[peaks_[j]];
                block.unit[r] = k == 0 ? unit : std::min(block.unit[r], unit);
                block.gap[at] = weight * (fitted(k, i, j) - observed);
                block.pull[at] = own[j];
                for (size_t a = 0; a < size_; ++a)
                    block.pull[at] -= own[a] * products_[row(k, a) + j];
                for (size_t c = 0; c < count; ++c) {
                    const auto [a, b] = entries[c];
                    block.hessians[at * count + c] =
                        (own[a] * other[b] + own[b] * other[a]) / weight;
                }
            }
        }
        if (!block.solve()) return;
        for (size_t at = 0; at < groups_ * count; ++at) {
            const size_t k = at / count;
            const auto [low, high] = entries[at % count];
            const double move = block.z[at] / component_.weight(k);
            for (const auto& [i, j] : {std::pair{low, high}, std::pair{high, low}}) {
                moves_[row(k, i) + j] = move;
                add(&products_[row(k, i)], &precisions_[row(k, j)], move);
            }
        }
    }

    void add(double* __restrict to, const double* __restrict from, double factor) const {
        for (size_t i = 0; i < size_; ++i) to[i] += factor * from[i];
    }

    // A bound on the eigenvalues of any group's products: the fourth root of their fourth powers.
    double largest_eigenvalue() {
        double worst = 0;
        for (size_t k = 0; k < groups_; ++k) {
            std::vector<double> square(size_ * size_);
            for (size_t i = 0; i < size_; ++i) {
                heartbeat_.add_work(size_ * size_);
                for (size_t a = 0; a < size_; ++a) {
                    add(&square[i * size_], &products_[row(k, a)], products_[row(k, i) + a]);
                }
            }
            double trace = 0;
            for (size_t i = 0; i < size_; ++i) {
                for (size_t j = 0; j < size_; ++j)
                    trace += square[i * size_ + j] * square[j * size_ + i];
            }
            worst = std::isfinite(trace) ? std::max(worst, trace) : kInfinity;
        }
        return std::sqrt(std::sqrt(worst));
    }

    LaneMatrices<double, Lanes>& matrices_;
    const Component& component_;
    const std::vector<size_t> peaks_;
    const size_t size_, groups_;
    // Each is groups x size x size: the inverse of W, the step, and the step times the inverse.
    std::vector<double> precisions_, moves_, products_;
    Heartbeat& heartbeat_;
};

}  // namespace
}  // namespace pyreg::glasso
