#include <cmath>
#include <random>
#include <stdexcept>

#include "covariance/evidence.hpp"
#include "covariance/panel.hpp"
#include "tests/check.hpp"

using namespace pyreg::covariance;

namespace {

void covariances_match_dense_sums(pyreg::simd::Path path, std::size_t cells, std::size_t width) {
    constexpr std::size_t peaks = 5;
    std::mt19937 random(cells);
    std::vector<double> basis(cells * width), dense(peaks * cells);
    for (double& value : basis) value = (random() % 200 / 100.0 - 1) / std::sqrt(cells);
    std::vector<std::int32_t> indices(peaks * cells), starts(peaks + 1);
    std::vector<Row> rows;
    std::int32_t* next = indices.data();
    for (std::size_t cell = 0; cell < cells; ++cell) {
        const std::int32_t* begin = next;
        for (std::size_t peak = 0; peak < peaks; ++peak) {
            if (random() % 4 >= peak) continue;  // from always closed to always open
            *next++ = peak;
            dense[peak * cells + cell] = 1;
        }
        rows.push_back({begin, next});
    }
    std::vector<Cell> open(next - indices.data());
    sort_by_peak(rows, peaks, starts.data(), open.data());
    const Block block{starts.data(), starts.data() + 1, open.data(), peaks, open.size(), cells};
    const Panel panel({block}, peaks, peaks, {basis.data(), cells, width}, path);
    std::vector<std::int64_t> left, right;
    for (std::size_t n = 0; n < peaks * peaks; ++n) {
        left.push_back(n / peaks);
        right.push_back(n % peaks);
    }
    std::vector<double> found(left.size());
    panel.covariances(panel, {left.data(), right.data(), left.size()}, found.data());

    std::vector<float> by_cell(cells * width, 1), by_peak(peaks * width);
    sum_over_cells(block, by_cell.data(), width, path, by_peak.data());
    CHECK(by_peak.front() == 0 && by_peak.back() == cells);
    std::fill(by_peak.begin(), by_peak.end(), 1);
    sum_over_peaks(block, by_peak.data(), width, path, by_cell.data());
    CHECK(by_cell.back() == rows.back().end - rows.back().begin);

    for (std::size_t i = 0; i < peaks; ++i) {
        for (std::size_t j = 0; j < peaks; ++j) {
            const double *x = &dense[i * cells], *y = &dense[j * cells];
            double sum = 0;
            for (std::size_t cell = 0; cell < cells; ++cell) sum += x[cell] * y[cell];
            for (std::size_t column = 0; column < width; ++column) {
                double a = 0, b = 0;
                for (std::size_t cell = 0; cell < cells; ++cell) {
                    a += x[cell] * basis[cell * width + column];
                    b += y[cell] * basis[cell * width + column];
                }
                sum -= a * b;
            }
            CHECK_NEAR(found[i * peaks + j], sum / cells, 1e-12);
        }
    }
}

void a_cell_out_of_range_is_refused() {
    const std::int32_t starts[] = {0, 1};
    const Cell open[] = {2};
    const double basis[] = {1, 1};
    const std::vector<Block> blocks{{starts, starts + 1, open, 1, 1, 2}};
    CHECK_THROWS(std::invalid_argument,
                 Panel(blocks, 1, 1, {basis, 2, 1}, pyreg::simd::Path::portable));
}

void evidence_tells_shared_links_from_specific_ones(pyreg::simd::Path path) {
    const Moments linked{30, 10, 10, 1, {-3, -3}}, unlinked{0, 10, 10, 1, {-3, -3}}, closed{};
    Evidence evidence({0, 0}, path);
    double z[4];

    const Moments shared[] = {linked, linked};
    evidence.evaluate(shared, 1, z);
    CHECK_NEAR(z[0], std::sqrt(2 * (40 * std::log(4) - 30)), 1e-12);
    CHECK(z[2] > z[0] && z[3] == 0);

    const Moments specific[] = {linked, unlinked};
    evidence.evaluate(specific, 1, z);
    CHECK(z[1] == 0 && z[2] < z[0]);
    CHECK_NEAR(z[3], std::sqrt(2 * (40 * std::log(40 / 25.0) + 10 * std::log(10 / 25.0))), 1e-6);

    const Moments unknown[] = {linked, closed};
    evidence.evaluate(unknown, 1, z);
    CHECK(z[1] == 0 && z[3] == 0);
}

}  // namespace

int main() {
    for (const pyreg::simd::Path path : pyreg::simd::available_paths()) {
        evidence_tells_shared_links_from_specific_ones(path);
        for (const std::size_t cells : {1, 15, 255, 256, 1500}) {
            for (const std::size_t width : {1, 2, 7, 13, 19}) {
                covariances_match_dense_sums(path, cells, width);
            }
        }
    }
    a_cell_out_of_range_is_refused();
}
