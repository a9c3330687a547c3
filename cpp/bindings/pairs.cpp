#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "pairs/pairs.hpp"

namespace py = pybind11;
namespace pairs = pyreg::pairs;

namespace {

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Places = Array<std::int64_t>;
using Indices = Array<std::int32_t>;
using Sparse = std::tuple<Indices, Indices, std::optional<Array<float>>>;

void require(bool agree) {
    if (!agree) throw std::invalid_argument("the arrays' shapes do not agree");
}

pairs::Pairs pairs_of(const Places& first, const Places& last, const Indices& peaks) {
    require(first.size() == last.size() && peaks.ndim() == 2);
    return {first.data(), last.data(), std::size_t(first.size()),
            peaks.data(), std::size_t(peaks.shape(0)), std::size_t(peaks.shape(1))};
}

pairs::Runs runs_of(const Sparse& matrix) {
    const auto& [starts, indices, values] = matrix;
    require(starts.size() > 0 && (!values || values->size() == indices.size()));
    return {starts.data(), indices.data(), values ? values->data() : nullptr,
            std::size_t(starts.size() - 1), std::size_t(indices.size())};
}

py::tuple tally(const Sparse& matrix, std::size_t width) {
    const pairs::Runs rows = runs_of(matrix);
    Array<std::int64_t> counts(width);
    Array<double> sums(rows.values ? width : 0);
    std::int64_t* const counted = counts.mutable_data();
    double* const summed = rows.values ? sums.mutable_data() : nullptr;
    std::fill_n(counted, width, 0);
    std::fill_n(summed, sums.size(), 0);
    {
        const py::gil_scoped_release no_gil;
        pairs::tally(rows, width, counted, summed);
    }
    return py::make_tuple(counts, sums);
}

Sparse transpose(const Sparse& matrix, std::size_t width) {
    const pairs::Runs rows = runs_of(matrix);
    Indices starts(width + 1), indices(rows.entries);
    std::optional<Array<float>> values;
    if (rows.values) values.emplace(rows.entries);
    std::int32_t* const out[] = {starts.mutable_data(), indices.mutable_data()};
    float* const moved = values ? values->mutable_data() : nullptr;
    {
        const py::gil_scoped_release no_gil;
        pairs::transpose(rows, width, out[0], out[1], moved);
    }
    return {starts, indices, values};
}

Array<double> products(const Sparse& matrix, std::size_t rows, const Indices& left,
                       const Indices& right) {
    const pairs::Runs columns = runs_of(matrix);
    require(left.size() == right.size());
    const std::size_t count = left.size();
    Array<double> result({std::size_t{2}, count});
    double* const out = result.mutable_data();
    {
        const py::gil_scoped_release no_gil;
        pairs::products(columns, rows, left.data(), right.data(), count, out, out + count);
    }
    return result;
}

Array<float> open_sums(const Places& first, const Places& last, const Indices& peaks,
                       const Sparse& open, const Sparse& expression, std::size_t cells) {
    const pairs::Pairs all = pairs_of(first, last, peaks);
    const pairs::Runs atac = runs_of(open), rna = runs_of(expression);
    Array<float> result({all.sets, all.checked_count(atac.count)});
    float* const out = result.mutable_data();
    const pyreg::simd::Path path = pyreg::simd::selected_path();
    {
        const py::gil_scoped_release no_gil;
        pairs::open_sums(all, atac, rna, cells, path, out);
    }
    return result;
}

Array<float> fits(const Sparse& matrix, const Array<float>& basis) {
    const pairs::Runs columns = runs_of(matrix);
    require(basis.ndim() == 2);
    const std::size_t cells = basis.shape(0), width = basis.shape(1);
    Array<float> result({columns.count, width});
    float* const out = result.mutable_data();
    const pyreg::simd::Path path = pyreg::simd::selected_path();
    {
        const py::gil_scoped_release no_gil;
        pairs::fits(columns, basis.data(), cells, width, path, out);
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
    module.def("tally", &tally);
    module.def("transpose", &transpose);
    module.def("products", &products);
    module.def("fits", &fits);
    module.def("dots", &dots);
}
