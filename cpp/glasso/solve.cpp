// Checks a problem, splits it into parts that do not interact, and solves each.
#include "glasso/solve.hpp"

#include <numeric>
#include <stdexcept>
#include <string>

#include "glasso/component.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace pyreg::glasso {
namespace {

// Lets through matrices that were computed in single precision. The upper triangle is used.
constexpr double kAsymmetry = 1e-5;
// Keeps products of the scaled values within the range of a double.
constexpr double kSmallest = 1e-50, kLargest = 1e50;

// Fitted covariances decay along chains of peaks, and x86 is slow on subnormal numbers.
class FlushSubnormals {
#if defined(__x86_64__)
public:
    FlushSubnormals() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
    ~FlushSubnormals() { _MM_SET_FLUSH_ZERO_MODE(before_); }

private:
    unsigned before_ = _MM_GET_FLUSH_ZERO_MODE();
#endif
};

[[noreturn]] void refuse(std::string name, std::initializer_list<size_t> index, const char* fault) {
    const char* separator = "[";
    for (const size_t i : index) name += std::exchange(separator, ", ") + std::to_string(i);
    throw std::invalid_argument(name + "] " + fault);
}

bool in_range(double value) { return value >= kSmallest && value <= kLargest; }

void check_covariance(const double* matrix, size_t size, size_t group) {
    std::vector<double> deviations(size);
    for (size_t i = 0; i < size; ++i) {
        if (!in_range(matrix[i * size + i])) {
            refuse("covariances", {group, i, i},
                   "must be a positive variance (1e-50 to 1e50); if the variable is constant, "
                   "add a small number to the diagonal");
        }
        deviations[i] = std::sqrt(matrix[i * size + i]);
    }
    for (size_t i = 0; i < size; ++i) {
        for (size_t j = i + 1; j < size; ++j) {
            const double upper = matrix[i * size + j], lower = matrix[j * size + i];
            if (std::abs(upper - lower) <= kAsymmetry * deviations[i] * deviations[j]) continue;
            if (!std::isfinite(upper)) refuse("covariances", {group, i, j}, "is not finite");
            if (!std::isfinite(lower)) refuse("covariances", {group, j, i}, "is not finite");
            refuse("covariances", {group, i, j},
                   "differs from its mirror image: it must be symmetric");
        }
    }
}

void check(const Problem& problem) {
    const size_t size = problem.size;
    if (!(problem.l2 >= 0 && problem.l2 < kInfinity)) {
        throw std::invalid_argument("l2 must be finite and not negative");
    }
    for (size_t k = 0; k < problem.groups; ++k) {
        if (!in_range(problem.weights[k]))
            refuse("weights", {k}, "must be positive (1e-50 to 1e50)");
        check_covariance(problem.covariances + k * size * size, size, k);
    }
    for (size_t i = 0; i < size; ++i) {
        for (size_t j = i + 1; j < size; ++j) {
            const double upper = problem.l1[i * size + j], lower = problem.l1[j * size + i];
            if (!(upper >= 0 && upper < kInfinity))
                refuse("l1", {i, j}, "must be finite and not negative");
            if (!(std::abs(upper - lower) <= kAsymmetry * upper)) {
                refuse("l1", {i, j}, "differs from its mirror image: it must be symmetric");
            }
        }
    }
}

// The solution is block diagonal, and its blocks are the connected components of the pairs whose
// covariances the penalties cannot absorb.
std::vector<std::vector<size_t>> connected_peaks(const Problem& problem) {
    const size_t size = problem.size;
    std::vector<size_t> parent(size);
    std::iota(parent.begin(), parent.end(), 0);
    const auto root = [&](size_t i) {
        while (parent[i] != i) i = parent[i] = parent[parent[i]];
        return i;
    };
    std::vector<double> squares(size);
    size_t count = size;
    for (size_t i = 0; i < size && count > 1; ++i) {
        std::fill(squares.begin(), squares.end(), 0.0);
        const double* l1 = problem.l1 + i * size;
        for (size_t k = 0; k < problem.groups; ++k) {
            const double* row = problem.covariances + (k * size + i) * size;
            const double weight = problem.weights[k];
            for (size_t j = i + 1; j < size; ++j) {
                const double over = excess(weight * row[j], l1[j]);
                squares[j] += over * over;
            }
        }
        for (size_t j = i + 1; j < size; ++j) {
            if (squares[j] <= problem.l2 * problem.l2 || root(i) == root(j)) continue;
            parent[root(j)] = root(i);
            --count;
        }
    }
    std::vector<std::vector<size_t>> components(size);
    for (size_t i = 0; i < size; ++i) components[root(i)].push_back(i);
    return components;
}

Component make_component(const Problem& problem, std::vector<size_t> peaks) {
    Component component{problem, std::move(peaks), 1, 1};
    double variance = 0, weight = 0;
    for (size_t k = 0; k < problem.groups; ++k) {
        weight = std::max(weight, component.weight(k));
        for (size_t i = 0; i < component.size(); ++i) {
            variance = std::max(variance, component.covariance(k, i, i));
        }
    }
    // Powers of two change no digit.
    component.scale = std::ldexp(1.0, -std::ilogb(variance));
    component.weight_scale = std::ldexp(1.0, -std::ilogb(weight));
    return component;
}

void write_estimate(const Component& component, const Estimate& estimate, double* precisions) {
    for (size_t k = 0; k < component.groups(); ++k) {
        for (size_t i = 0; i < component.size(); ++i) {
            precisions[component.offset(k, i, i)] = estimate[k].diagonal[i] * component.scale;
        }
        for (const auto& [i, j, value] : estimate[k].entries) {
            precisions[component.offset(k, i, j)] = precisions[component.offset(k, j, i)] =
                value * component.scale;
        }
    }
}

auto solver_for([[maybe_unused]] simd::Path path) {
#if defined(__x86_64__)
    if (path >= simd::Path::avx2) return solve_avx2;
#endif
    return solve_portable;
}

}  // namespace

Estimate read_estimate(const Component& component, const double* precisions) {
    Estimate estimate(component.groups());
    for (size_t k = 0; k < component.groups(); ++k) {
        for (unsigned i = 0; i < component.size(); ++i) {
            estimate[k].diagonal.push_back(precisions[component.offset(k, i, i)] / component.scale);
            for (unsigned j = i + 1; j < component.size(); ++j) {
                const double value = precisions[component.offset(k, i, j)];
                if (value != 0) estimate[k].entries.push_back({i, j, value / component.scale});
            }
        }
    }
    return estimate;
}

Outcome solve(const Problem& problem, const Options& options, double* precisions) {
    check(problem);
    [[maybe_unused]] const FlushSubnormals flush;
    Heartbeat heartbeat(options.poll);
    const size_t area = problem.size * problem.size;
    std::fill_n(precisions, problem.groups * area, 0.0);

    Outcome total;
    const size_t coupled = problem.l2 > 0 ? problem.groups : 1;  // only l2 ties groups together
    for (size_t first = 0; first < problem.groups; first += coupled) {
        const Problem part{coupled,    problem.size, problem.covariances + first * area,
                           problem.l1, problem.l2,   problem.weights + first};
        double* const out = precisions + first * area;
        for (std::vector<size_t>& peaks : connected_peaks(part)) {
            if (peaks.size() == 1) {
                for (size_t at = peaks[0] * (problem.size + 1); at < coupled * area; at += area) {
                    out[at] = 1 / part.covariances[at];
                }
            }
            if (peaks.size() <= 1) continue;
            const Component component = make_component(part, std::move(peaks));
            const double* start = options.start ? options.start + first * area : nullptr;
            const auto [estimate, outcome] =
                solver_for(options.path)(component, options, start, heartbeat);
            if (!(outcome.residual <= options.tolerance)) return outcome;
            write_estimate(component, estimate, out);
            total.sweeps = std::max(total.sweeps, outcome.sweeps);
            total.residual = std::max(total.residual, outcome.residual);
        }
    }
    return total;
}

}  // namespace pyreg::glasso
