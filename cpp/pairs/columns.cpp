#include "pairs/columns.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace pyreg::pairs {

void Runs::check(std::size_t limit) const {
    if (*starts != 0 || !std::is_sorted(starts, starts + count + 1) ||
        std::size_t(starts[count]) != entries) {
        throw std::invalid_argument("the runs do not match their entries");
    }
    std::int32_t signs = 0;  // in this form the loop is vectorised on every processor
    const auto last = std::uint32_t(std::min<std::size_t>(limit, INT32_MAX)) - 1;
    for (std::size_t n = 0; n < entries; ++n) {
        signs |= indices[n] | std::int32_t(last - std::uint32_t(indices[n]));
    }
    if (signs < 0) throw std::invalid_argument("an index is out of range");
}

void tally(const Runs& rows, std::size_t width, std::int64_t* counts, double* sums) {
    rows.check(width);
    for (std::size_t n = 0; n < rows.entries; ++n) {
        ++counts[rows.indices[n]];
        if (sums) sums[rows.indices[n]] += std::max(rows.values[n], 0.0f);
    }
}

void transpose(const Runs& rows, std::size_t width, std::int32_t* starts, std::int32_t* indices,
               float* values) {
    rows.check(width);
    std::fill_n(starts, width + 1, 0);
    for (std::size_t n = 0; n < rows.entries; ++n) ++starts[rows.indices[n] + 1];
    std::partial_sum(starts, starts + width + 1, starts);
    std::vector<std::int32_t> free(starts, starts + width);
    std::vector<std::int32_t> next(rows.starts, rows.starts + rows.count);
    // A stripe of columns at a time, so that the lines being written stay in the cache. Where a
    // row is not sorted, its entries come in a later stripe than their own.
    constexpr std::size_t stripe = 4096;
    for (std::size_t low = 0; low < width; low += stripe) {
        const auto high = std::int32_t(std::min(low + stripe, width));
        for (std::size_t row = 0; row < rows.count; ++row) {
            __builtin_prefetch(rows.indices + next[std::min(row + 2, rows.count - 1)]);
            std::int32_t n = next[row];
            const std::int32_t end = rows.starts[row + 1];
            for (; n < end && rows.indices[n] < high; ++n) {
                const std::int32_t at = free[rows.indices[n]]++;
                indices[at] = std::int32_t(row);
                if (rows.values) values[at] = rows.values[n];
            }
            next[row] = n;
        }
    }
}

void products(const Runs& columns, std::size_t rows, const std::int32_t* left,
              const std::int32_t* right, std::size_t count, double* sums, double* squares) {
    columns.check(rows);
    if (!columns.values) throw std::invalid_argument("the columns have no values");
    std::vector<float> dense(rows);
    for (std::size_t pair = 0; pair < count; ++pair) {
        if (std::max(std::size_t(left[pair]), std::size_t(right[pair])) >= columns.count) {
            throw std::invalid_argument("a column is out of range");
        }
        if (pair == 0 || left[pair] != left[pair - 1]) {
            std::fill(dense.begin(), dense.end(), 0);
            for (auto at = columns.starts[left[pair]]; at < columns.starts[left[pair] + 1]; ++at) {
                dense[columns.indices[at]] = columns.values[at];
            }
        }
        double sum = 0, square = 0;
        for (auto at = columns.starts[right[pair]]; at < columns.starts[right[pair] + 1]; ++at) {
            const double product = dense[columns.indices[at]] * columns.values[at];
            sum += product;
            square += product * product;
        }
        sums[pair] = sum;
        squares[pair] = square;
    }
}

}  // namespace pyreg::pairs
