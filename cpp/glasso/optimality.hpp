// Judges an estimate from its inverse, in double precision, using nothing that the descent holds.
#pragma once

#include "glasso/inverse.hpp"

namespace pyreg::glasso {
namespace {

// The largest violation of a Karush-Kuhn-Tucker condition, divided by w_k sqrt(S_kii S_kjj).
inline double kkt_residual(const Component& component, const Estimate& estimate,
                           Heartbeat& heartbeat) {
    const size_t size = component.size(), groups = component.groups();
    const double l2 = component.l2();

    const std::vector<double> norms = pair_norms(estimate);
    // A pair that is zero in every group is judged by all its gradients' excesses over l1 at once.
    std::vector<double> l1(size * size), squared_excess(size * size), worst_excess(size * size);
    for (size_t i = 0; i < size; ++i) {
        for (size_t j = i + 1; j < size; ++j) l1[i * size + j] = component.l1(i, j);
    }

    Inverse inverse(size, heartbeat);
    std::vector<double> unit(size), covariances(size);
    double residual = 0;
    for (size_t k = 0; k < groups; ++k) {
        if (!inverse.compute(estimate[k])) return kInfinity;
        const double weight = component.weight(k);
        for (size_t i = 0; i < size; ++i) {
            const double variance = component.covariance(k, i, i);
            residual = std::max(residual, std::abs(inverse.row(i)[i] / variance - 1));
            unit[i] = 1 / std::sqrt(weight * variance);
        }
        // A non-zero entry has its own condition, and is then taken out of the test of the zeros.
        for (const auto& [i, j, value] : estimate[k].entries) {
            const double observed = component.covariance(k, i, j);
            const double gradient =
                weight * (observed - std::exchange(inverse.row(i)[j], observed));
            const double pull = std::copysign(l1[i * size + j], value);
            const double norm = std::max(norms[i * size + j], std::abs(value));
            const double violation = std::abs(gradient + pull + l2 * value / norm);
            residual = std::max(residual, violation * unit[i] * unit[j]);
        }
        for (size_t i = 0; i < size; ++i) {
            component.upper_row(k, i, covariances.data());
            const double* fitted = inverse.row(i);
            const double* penalties = &l1[i * size];
            double* __restrict squares = &squared_excess[i * size];
            double* __restrict worst = &worst_excess[i * size];
            const double own_unit = unit[i];
            for (size_t j = i + 1; j < size; ++j) {
                const double over = excess(weight * (covariances[j] - fitted[j]), penalties[j]);
                const double relative = over * own_unit * unit[j];
                squares[j] += over * over;
                worst[j] = worst[j] > relative ? worst[j] : relative;
            }
        }
    }
    for (size_t at = 0; at < size * size; ++at) {
        if (norms[at] != 0) {
            residual = std::max(residual, worst_excess[at]);
        } else if (squared_excess[at] > l2 * l2) {
            const double unabsorbed = 1 - l2 / std::sqrt(squared_excess[at]);
            residual = std::max(residual, worst_excess[at] * unabsorbed);
        }
    }
    return residual;
}

}  // namespace
}  // namespace pyreg::glasso
