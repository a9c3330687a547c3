// A block of cells x features by column, which is how the peak-gene tests sum over cells.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pyreg::pairs {

// Compressed rows or columns: run k has the entries from starts[k] up to starts[k + 1].
struct Runs {
    const std::int32_t *starts, *indices;
    const float* values;  // null if all are 1
    std::size_t count, entries;

    // Throws unless the runs cover the entries, and each index is below `limit`.
    void check(std::size_t limit) const;
};

// Adds each of `width` columns' entries to `counts`, and unless that is null, their values above 0
// to `sums`.
void tally(const Runs& rows, std::size_t width, std::int64_t* counts, double* sums);

// The same entries by column, sorted if the rows were. `starts` has `width` + 1 numbers, and
// `values` is unused if all are 1.
void transpose(const Runs& rows, std::size_t width, std::int32_t* starts, std::int32_t* indices,
               float* values);

}  // namespace pyreg::pairs
