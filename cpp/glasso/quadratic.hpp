// Dense Newton steps within bounds, for the small problems on which coordinate steps crawl.
#pragma once

#include "glasso/inverse.hpp"

namespace pyreg::glasso {
namespace {

// A convex quadratic, given by its derivatives at x.
struct Quadratic {
    Quadratic(size_t size, Heartbeat& heartbeat)
        : size(size),
          hessian(size * size),
          gradient(size),
          x(size),
          lowest(size, -kInfinity),
          highest(size, kInfinity),
          heartbeat_(heartbeat) {}

    // Moves x to the minimum. A variable that reaches a bound on the way stays there.
    void minimise() {
        if (size < kLeastForBlocks || !invert_in_blocks()) invert_and_negate();
        std::vector<double> step(size);
        for (size_t i = 0; i < size; ++i) add(step.data(), row(i), gradient[i]);
        for (size_t round = 0; round <= size; ++round) {
            double length = 1;
            size_t blocking = size;
            for (size_t i = 0; i < size; ++i) {
                const double room = std::abs(bound(i, step[i]) - x[i]);
                if (!(length * std::abs(step[i]) > room)) continue;
                length = room / std::abs(step[i]);
                blocking = i;
            }
            add(x.data(), step.data(), length);
            if (blocking == size) return;
            x[blocking] = bound(blocking, step[blocking]);
            for (double& remaining : step) remaining *= 1 - length;
            add(step.data(), row(blocking), -step[blocking] / row(blocking)[blocking]);
            step[blocking] = 0;
            eliminate(blocking);
            hold(blocking);
        }
    }

    double* row(size_t i) { return &hessian[i * size]; }

    const size_t size;
    std::vector<double> hessian, gradient, x, lowest, highest;

private:
    static constexpr double kSmallestPivot = 1e-14;  // over the diagonal entry
    static constexpr size_t kLeastForBlocks = 16;
    Heartbeat& heartbeat_;

    double bound(size_t i, double direction) const {
        return direction < 0 ? lowest[i] : highest[i];
    }

    void add(double* __restrict to, const double* __restrict from, double factor) const {
        for (size_t i = 0; i < size; ++i) to[i] += factor * from[i];
    }

    // Subtracts multiples of a row from the others, clearing its column.
    void eliminate(size_t pivot) {
        heartbeat_.add_work(size * size);
        const double reciprocal = 1 / row(pivot)[pivot];
        for (size_t i = 0; i < size; ++i) {
            if (i != pivot) add(row(i), row(pivot), -row(i)[pivot] * reciprocal);
        }
    }

    void hold(size_t variable) {
        for (size_t i = 0; i < size; ++i) row(variable)[i] = row(i)[variable] = 0;
    }

    // The faster way to the negated inverse. False, with nothing changed, if that is near singular.
    bool invert_in_blocks() {
        Inverse inverse(size, heartbeat_);
        if (!inverse.compute_dense([&](size_t i, size_t j) { return row(i)[j]; })) return false;
        for (size_t i = 0; i < size; ++i) {
            if (!(kSmallestPivot * row(i)[i] * inverse.row(i)[i] < 1)) return false;
        }
        for (size_t i = 0; i < size; ++i) {
            for (size_t j = 0; j < size; ++j) row(i)[j] = -inverse.row(i)[j];
        }
        return true;
    }

    // By the sweep operator. A variable that the earlier ones determine is held.
    void invert_and_negate() {
        std::vector<double> diagonal(size);
        for (size_t i = 0; i < size; ++i) diagonal[i] = row(i)[i];
        for (size_t i = 0; i < size; ++i) {
            const double reciprocal = 1 / row(i)[i];
            if (!(row(i)[i] > kSmallestPivot * diagonal[i])) {
                hold(i);
                continue;
            }
            eliminate(i);
            for (size_t j = 0; j < size; ++j) row(j)[i] = row(i)[j] *= reciprocal;
            row(i)[i] = -reciprocal;
        }
    }
};

}  // namespace
}  // namespace pyreg::glasso
