// A small quadratic problem in some entries of W, in all groups at once, within the penalties.
//
// Minimises sum_k [z_k' H_k z_k / 2 - pull_k' z_k], where for each entry the groups' gap + z must
// be a subgradient of its penalty. H may span many orders of magnitude, so the method is an
// augmented Lagrangian with Newton steps. Its multipliers are the entries' precisions.
#pragma once

#include "glasso/inverse.hpp"

namespace pyreg::glasso {
namespace {

class Block {
public:
    Block(size_t groups, size_t size, double l2, Heartbeat& heartbeat)
        : hessians(groups * size * size),
          pull(groups * size),
          gap(pull),
          z(pull),
          l1(size),
          unit(size),
          size_(size),
          l2_(l2),
          inverses_(hessians),
          force_(pull),
          bend_(pull),
          axis_(pull),
          slope_(pull),
          step_(pull),
          inverse_(size, heartbeat) {}

    // False if it finds no point within the penalties.
    bool solve() {
        multipliers_ = pull;
        slope_ = pull;
        double beyond = 1;
        for (stiffness_ = 10; stiffness_ < 1e14; stiffness_ *= 10) {
            for (int round = 0; round < kMostNewtonSteps; ++round) {
                if (!newton_direction()) return false;
                if (advance() <= std::max(1e-3 * beyond, 0.1 * kWithin)) break;
            }
            resist(0);
            beyond = 0;
            for (size_t at = 0; at < z.size(); ++at) {
                const double change = std::abs(force_[at] - multipliers_[at]);
                beyond = std::max(beyond, change * unit[at % size_] / stiffness_);
            }
            if (beyond <= kWithin) return true;
            multipliers_ = force_;
        }
        return false;
    }

    std::vector<double> hessians;      // groups x size x size
    std::vector<double> pull, gap, z;  // groups x size
    std::vector<double> l1, unit;      // a unit is the z of a correlation of 1

private:
    static constexpr double kWithin = 1e-11;
    static constexpr int kMostNewtonSteps = 20;

    // The penalty's force at z + length * step. For each entry, its derivative is the diagonal
    // bend_ plus axis_ axis_'. Returns the force along the step.
    double resist(double length) {
        double along = 0;
        for (size_t e = 0; e < size_; ++e) {
            const double spring = stiffness_ / (unit[e] * unit[e]);
            double squares = 0;
            for (size_t at = e; at < z.size(); at += size_) {
                const double place =
                    gap[at] + z[at] + length * step_[at] + multipliers_[at] / spring;
                force_[at] = std::copysign(excess(place, l1[e]), place);
                squares += force_[at] * force_[at];
            }
            const double norm = std::sqrt(squares);
            const double bend = norm > l2_ ? spring * (1 - l2_ / norm) : 0;
            const double axis = norm > l2_ ? std::sqrt(spring * l2_ / norm) / norm : 0;
            for (size_t at = e; at < z.size(); at += size_) {
                bend_[at] = force_[at] != 0 ? bend : 0;
                axis_[at] = force_[at] * axis;
                force_[at] *= bend;
                along += force_[at] * step_[at];
            }
        }
        return along;
    }

    double times(const double* row, const double* vector) const {
        return std::inner_product(row, row + size_, vector, 0.0);
    }

    // Each group is inverted alone, and Woodbury's identity adds what ties them.
    bool newton_direction() {
        resist(0);
        for (size_t at = 0; at < z.size(); ++at) force_[at] = slope_[at] - force_[at];
        std::vector<double> ties(l2_ > 0 ? size_ * size_ : 0), load(size_), relief(size_);
        for (size_t first = 0; first < z.size(); first += size_) {
            const auto entry = [&](size_t r, size_t c) {
                return hessians[(first + r) * size_ + c] + (r == c ? bend_[first + r] : 0);
            };
            if (!inverse_.compute_dense(entry)) return false;
            for (size_t r = 0; r < size_; ++r) {
                const double* row = inverse_.row(r);
                step_[first + r] = times(row, &force_[first]);
                if (ties.empty()) continue;
                std::copy_n(row, size_, &inverses_[(first + r) * size_]);
                load[r] += axis_[first + r] * step_[first + r];
                for (size_t c = r; c < size_; ++c) {
                    ties[r * size_ + c] += axis_[first + r] * row[c] * axis_[first + c];
                }
            }
        }
        if (ties.empty()) return true;
        const auto tie = [&](size_t r, size_t c) { return ties[r * size_ + c] + (r == c); };
        if (!inverse_.compute_dense(tie)) return false;
        for (size_t r = 0; r < size_; ++r) relief[r] = times(inverse_.row(r), load.data());
        for (size_t first = 0; first < z.size(); first += size_) {
            for (size_t r = 0; r < size_; ++r) load[r] = axis_[first + r] * relief[r];
            for (size_t at = first; at < first + size_; ++at) {
                step_[at] -= times(&inverses_[at * size_], load.data());
            }
        }
        return true;
    }

    // Goes along the step to about its minimum. Returns the full step's size, as a correlation.
    double advance() {
        std::vector<double> pushed(z.size());
        double gain = 0, curvature = 0, size = 0;
        for (size_t at = 0; at < z.size(); ++at) {
            pushed[at] = times(&hessians[at * size_], &step_[at / size_ * size_]);
            gain += slope_[at] * step_[at];
            curvature += pushed[at] * step_[at];
            size = std::max(size, std::abs(step_[at]) / unit[at % size_]);
        }
        const auto derivative = [&](double t) { return t * curvature - gain + resist(t); };
        const double flat = 0.1 * std::abs(derivative(0));
        double length = 1, low = 0, high = 1;
        for (int halvings = 0; halvings < 30 && size > kWithin; ++halvings) {
            const double value = derivative(length);
            if (std::abs(value) <= flat || (value < 0 && length == 1)) break;
            (value < 0 ? low : high) = length;
            length = 0.5 * (low + high);
        }
        for (size_t at = 0; at < z.size(); ++at) {
            z[at] += length * step_[at];
            slope_[at] -= length * pushed[at];
        }
        return size;
    }

    const size_t size_;
    const double l2_;
    double stiffness_ = 0;
    std::vector<double> inverses_, multipliers_, force_, bend_, axis_;
    std::vector<double> slope_, step_;  // the slope is pull - H z
    Inverse inverse_;
};

}  // namespace
}  // namespace pyreg::glasso
