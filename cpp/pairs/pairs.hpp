// Sums and dot products for every gene with each peak in its reach, and with that peak's stand-ins.
#pragma once

#include <cstddef>
#include <cstdint>

#include "pairs/columns.hpp"
#include "simd/path.hpp"

namespace pyreg::pairs {

// Gene g pairs with the places first[g] <= p < last[g]. `peaks` is sets x places, and names the
// peak that stands at each place in each set. Results are sets x pairs, by gene and then place.
struct Pairs {
    const std::int64_t *first, *last;
    std::size_t genes;
    const std::int32_t* peaks;
    std::size_t sets, places;

    // The number of pairs in a set. Throws unless all lie among `peak_count` peaks.
    std::size_t checked_count(std::size_t peak_count) const;
};

// Each gene's values, summed over the cells in which the peak is open. It is quickest when
// neighbouring genes share places. Both matrices are by column. Every path adds in the same order.
void open_sums(const Pairs& pairs, const Runs& atac, const Runs& rna, std::size_t cells,
               simd::Path path, float* out);

// Columns x `width`: each column's product with `basis`, which is cells x `width`.
void fits(const Runs& columns, const float* basis, std::size_t cells, std::size_t width,
          simd::Path path, float* out);

// The dot product of the peak's row and the gene's, each of `width` numbers.
void dots(const Pairs& pairs, const float* peak_rows, std::size_t peak_count,
          const float* gene_rows, std::size_t width, float* out);

}  // namespace pyreg::pairs
