#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "pairs/pairs.hpp"

namespace py = pybind11;
namespace pairs = pyreg::pairs;

namespace {

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Places = Array<std::int64_t>;
using Indices = Array<std::int32_t>;

void require(bool agree) {
    if (!agree) throw std::invalid_argument("the arrays' shapes do not agree");
}

pairs::Pairs pairs_of(const Places& first, const Places& last, const Indices& peaks) {
    require(first.size() == last.size() && peaks.ndim() == 2);
    return {first.data(), last.data(), std::size_t(first.size()),
            peaks.data(), std::size_t(peaks.shape(0)), std::size_t(peaks.shape(1))};
}

pairs::Columns columns_of(const Indices& starts, const Indices& cells) {
    require(starts.size() > 0);
    return {starts.data(), cells.data(), std::size_t(starts.size() - 1), std::size_t(cells.size())};
}

Array<float> open_sums(const Places& first, const Places& last, const Indices& peaks,
                       const Indices& atac_starts, const Indices& atac_cells,
                       const Indices& rna_starts, const Indices& rna_cells,
                       const Array<float>& values, std::size_t cells) {
    const pairs::Pairs all = pairs_of(first, last, peaks);
    const pairs::Columns atac = columns_of(atac_starts, atac_cells);
    const pairs::Columns rna = columns_of(rna_starts, rna_cells);
    require(values.size() == rna_cells.size());
    Array<float> result({all.sets, all.checked_count(atac.columns)});
    float* const out = result.mutable_data();
    const pyreg::simd::Path path = pyreg::simd::selected_path();
    {
        const py::gil_scoped_release no_gil;
        pairs::open_sums(all, atac, rna, values.data(), cells, path, out);
    }
    return result;
}

Array<float> dots(const Places& first, const Places& last, const Indices& peaks,
                  const Array<float>& peak_rows, const Array<float>& gene_rows) {
    const pairs::Pairs all = pairs_of(first, last, peaks);
    require(peak_rows.ndim() == 2 && gene_rows.ndim() == 2);
    require(peak_rows.shape(1) == gene_rows.shape(1) && gene_rows.shape(0) == first.size());
    const std::size_t peak_count = peak_rows.shape(0), width = peak_rows.shape(1);
    Array<float> result({all.sets, all.checked_count(peak_count)});
    float* const out = result.mutable_data();
    {
        const py::gil_scoped_release no_gil;
        pairs::dots(all, peak_rows.data(), peak_count, gene_rows.data(), width, out);
    }
    return result;
}

}  // namespace

PYBIND11_MODULE(pairs, module) {
    module.def("open_sums", &open_sums);
    module.def("dots", &dots);
}
