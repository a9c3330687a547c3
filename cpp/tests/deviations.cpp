#include <random>
#include <stdexcept>

#include "deviations/sets.hpp"
#include "tests/check.hpp"

using namespace pyreg;
using namespace pyreg::deviations;

int main() {
    // Peak p is in the sets that p + 1 divides. The last peak is in no bin, and so does not count.
    constexpr std::size_t peaks = 41, sets = 700;
    std::vector<std::int64_t> starts{0};
    std::vector<std::int32_t> members, bin, all;
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        const bool is_used = peak + 1 < peaks;
        for (std::size_t set = 0; set < sets; set += peak + 1) members.push_back(set);
        starts.push_back(members.size());
        bin.push_back(is_used ? int(peak % 2) : -1);
        all.push_back(peak);
    }
    const std::vector<double> shares(peaks, 1.0 / 20);
    const std::vector<float> halves(members.size(), 0.5);
    const std::int64_t row[] = {0, peaks};
    std::mt19937 random(0);

    for (const simd::Path path : simd::available_paths()) {
        for (const float* weights : {static_cast<const float*>(nullptr), halves.data()}) {
            const Weights matrix{starts.data(), members.data(), weights, peaks, members.size()};
            const Sets kernel(matrix, sets, bin.data(), shares.data(), 2, path);
            std::vector<double> means(2 * sets), variances(2 * sets);
            kernel.moments(means.data(), variances.data());
            // Set 0 has every peak. Set 4 has two of the second bin's 20: the peaks 1 and 3.
            const double weight = weights ? 0.5 : 1;
            CHECK_NEAR(means[0], weight, 1e-12);
            CHECK(variances[0] == 0);
            CHECK_NEAR(means[sets + 4], weight / 10, 1e-12);
            CHECK_NEAR(variances[sets + 4], weight * weight * (2 - 4 / 20.0) / 19, 1e-12);
            std::vector<double> x(peaks), sums(sets);
            double totals[2], squares[2];
            const Rows values{row, all.data(), x.data(), 1, peaks};
            for (const unsigned limit : {3u, 18u, 65536u, 1000000u}) {
                for (double& value : x) value = random() % limit;
                kernel.measure(values, sums.data(), totals, squares);
                double total = 0, square = 0;
                for (std::size_t p = 1; p < 40; p += 2) total += x[p];
                for (std::size_t p = 1; p < 40; p += 2) square += std::pow(x[p] - total / 20, 2);
                CHECK(totals[1] == total);
                CHECK_NEAR(squares[1], square, 1e-9 * square);
                for (std::size_t set = 0; set < sets; ++set) {
                    double sum = 0;
                    for (std::size_t p = 0; p < 40; ++p) sum += set % (p + 1) ? 0 : x[p];
                    CHECK(sums[set] == (weights ? sum / 2 : sum));
                }
            }
            all[0] = -1;
            CHECK_THROWS(std::invalid_argument, kernel.measure(values, sums.data(), totals, squares));
            all[0] = 0;
            CHECK_THROWS(std::invalid_argument, Sets(matrix, 9, bin.data(), shares.data(), 2, path));
            CHECK_THROWS(std::invalid_argument, Sets(matrix, sets, bin.data(), shares.data(), 1, path));
        }
    }
}
