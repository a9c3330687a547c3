// Which cells have each peak open, for a run of cells short enough to be numbered in 16 bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "simd/path.hpp"

namespace pyreg::covariance {

using Cell = std::uint16_t;

inline void check(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

// Peak j is open in the ascending cells cells[first[j]] .. cells[last[j] - 1], counted from the
// block's first.
struct Block {
    const std::int32_t *first, *last;
    const Cell* cells;
    std::size_t peaks, entries, cell_count;

    // Throws std::invalid_argument if a peak's entries lie outside the block.
    void check_peaks() const;

    // Calls visit(cell) for each cell that has the peak open.
    template <typename Visit>
    void each_open(std::size_t peak, Visit visit) const {
        const std::size_t count = cell_count;
        const Cell* end = cells + last[peak];
        for (const Cell* cell = cells + first[peak]; cell != end; ++cell) {
            check(*cell < count, "a cell is out of range");
            visit(std::size_t{*cell});
        }
    }
};

// One cell's open peaks, ascending.
struct Row {
    const std::int32_t *begin, *end;
};

// Writes `peaks` + 1 `starts`, and as many `cells` as the rows have entries.
void sort_by_peak(std::vector<Row> rows, std::size_t peaks, std::int32_t* starts, Cell* cells);

// With X the cells x peaks matrix of ones: X' `by_cell`, and X `by_peak`. All have `width` columns.
void sum_over_cells(const Block& block, const float* by_cell, std::size_t width, simd::Path path,
                    float* by_peak);
void sum_over_peaks(const Block& block, const float* by_peak, std::size_t width, simd::Path path,
                    float* by_cell);

}  // namespace pyreg::covariance
