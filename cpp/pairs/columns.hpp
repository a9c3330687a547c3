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

// For `count` pairs of columns of length `rows`, the sums of their products and of the products'
// squares. It is quickest when equal `left` columns follow each other.
void products(const Runs& columns, std::size_t rows, const std::int32_t* left,
              const std::int32_t* right, std::size_t count, double* sums, double* squares);

}  // namespace pyreg::pairs
