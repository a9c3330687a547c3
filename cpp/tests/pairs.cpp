#include "pairs/pairs.hpp"

#include <random>
#include <stdexcept>
#include <vector>

#include "check.hpp"

using namespace pyreg;
using namespace pyreg::pairs;

int main() {
    // Peak k is open in every (k + 1)-th cell; every gene has a value in every cell.
    constexpr std::size_t cells = 61, peaks = 40, genes = 37, sets = 2;
    std::mt19937 random(0);
    std::vector<std::int32_t> starts{0}, open, gene_starts{0}, detected, standing(sets * peaks);
    std::vector<float> binary(peaks * cells), values;
    std::vector<std::int64_t> first, last;
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        for (std::size_t cell = 0; cell < cells; cell += peak + 1) {
            open.push_back(cell);
            binary[peak * cells + cell] = 1;
        }
        starts.push_back(open.size());
    }
    for (std::size_t gene = 0; gene < genes; ++gene) {
        for (std::size_t cell = 0; cell < cells; ++cell) {
            detected.push_back(cell);
            values.push_back(random() % 1000 / 997.0f);
        }
        gene_starts.push_back(detected.size());
        first.push_back(gene == 30 ? 0 : gene);
        last.push_back(gene + random() % 4);
    }
    for (std::int32_t& peak : standing) peak = random() % peaks;
    const Pairs pairs{first.data(), last.data(), genes, standing.data(), sets, peaks};
    const Runs atac{starts.data(), open.data(), nullptr, peaks, open.size()};
    const Runs rna{gene_starts.data(), detected.data(), values.data(), genes, detected.size()};

    std::vector<float> expected(sets * pairs.checked_count(peaks));
    std::vector<float> sums = expected, portable = expected;
    dots(pairs, binary.data(), peaks, values.data(), cells, expected.data());
    open_sums(pairs, atac, rna, cells, simd::Path::portable, portable.data());
    for (std::size_t n = 0; n < sums.size(); ++n) CHECK_NEAR(portable[n], expected[n], 1e-4);
    for (const simd::Path path : simd::available_paths()) {
        open_sums(pairs, atac, rna, cells, path, sums.data());
        CHECK(sums == portable);
    }

    // By cell and back again.
    std::vector<std::int32_t> cell_starts(cells + 1), by_cell(open.size());
    std::vector<std::int32_t> starts_again = starts, again(open.size());
    transpose(atac, cells, cell_starts.data(), by_cell.data(), nullptr);
    const Runs rows{cell_starts.data(), by_cell.data(), nullptr, cells, open.size()};
    transpose(rows, peaks, starts_again.data(), again.data(), nullptr);
    CHECK(starts_again == starts && again == open);

    std::vector<std::int64_t> counts(peaks);
    std::vector<float> ones(cells * 17, 1), fitted(peaks * 17);
    tally(rows, peaks, counts.data(), nullptr);
    fits(atac, ones.data(), cells, 17, simd::available_paths().back(), fitted.data());
    for (std::size_t n = 0; n < fitted.size(); ++n) CHECK(fitted[n] == counts[n / 17]);

    // Two columns of three rows: (1, 2, 0) and (0, 3, 4).
    const std::int32_t bounds[] = {0, 2, 4}, places[] = {0, 1, 1, 2};
    const std::int32_t left[] = {0, 0, 1, 2}, right[] = {1, 0, 1, 0};
    const float entries[] = {1, 2, 3, 4};
    const Runs two{bounds, places, entries, 2, 4};
    std::vector<double> plain(3), squared(3);
    products(two, 3, left, right, 3, plain.data(), squared.data());
    CHECK((plain == std::vector<double>{6, 5, 25} && squared == std::vector<double>{36, 17, 337}));
    CHECK_THROWS(std::invalid_argument,
                 products(two, 3, left + 3, right + 3, 1, plain.data(), squared.data()));

    CHECK_THROWS(std::invalid_argument, pairs.checked_count(3));
    CHECK_THROWS(std::invalid_argument,
                 open_sums(pairs, atac, rna, 5, simd::Path::portable, sums.data()));
}
