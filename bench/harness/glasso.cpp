// Times the solver alone, on each SIMD path: glasso [GROUPS PEAKS]
#include <cstdio>
#include <string>

#include "tests/glasso_problems.hpp"
#include "timing.hpp"

namespace {

using namespace pyreg;

// The rows of W that the products W beta read in one sweep, as floats without padding. Over the
// whole solve's time, that is a lower bound on its memory traffic.
double row_bytes(const std::vector<double>& precisions, std::size_t groups, std::size_t size) {
    const std::size_t zeros = std::count(precisions.begin(), precisions.end(), 0.0);
    return double((precisions.size() - zeros - groups * size) * size * sizeof(float));
}

void report(std::size_t groups, std::size_t size, double hertz) {
    const tests::GlassoProblem problem(groups, size, 200, 0.1, 0.04 * std::sqrt(groups), 1);
    std::vector<double> precisions(problem.covariances.size());
    for (const simd::Path path : simd::available_paths()) {
        if (path != simd::Path::portable && path != simd::Path::avx2) continue;
        glasso::Options options;
        options.path = path;
        glasso::Outcome outcome;
        const double seconds = harness::best_seconds(
            [&] { outcome = glasso::solve(problem.view, options, precisions.data()); }, 0.15);
        std::printf("| %zu | %zu | %s | %d | %.1e | %.3f | %.1f |\n", groups, size,
                    simd::name(path), outcome.sweeps, outcome.residual, 1e3 * seconds,
                    outcome.sweeps * row_bytes(precisions, groups, size) / (hertz * seconds));
    }
}

}  // namespace

int main(int count, char** arguments) {
    const double hertz = harness::cycles_per_second();
    std::printf("%.2f GHz\n\n", hertz / 1e9);
    std::puts("| groups | peaks | path | sweeps | residual | ms | row bytes per cycle |");
    std::puts("| --- | --- | --- | --- | --- | --- | --- |");
    if (count == 3) {
        report(std::stoul(arguments[1]), std::stoul(arguments[2]), hertz);
        return 0;
    }
    for (const std::size_t groups : {1, 4, 13, 40}) {
        for (const std::size_t size : {30, 100, 300}) report(groups, size, hertz);
    }
}
