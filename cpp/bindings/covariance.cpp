#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "covariance/evidence.hpp"
#include "covariance/panel.hpp"

namespace py = pybind11;
using namespace pyreg::covariance;

namespace {

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Places = Array<std::int32_t>;
using BlockArrays = std::tuple<Places, Places, Array<Cell>, std::size_t>;
using Labels = std::optional<std::tuple<Places, Array<double>, std::size_t>>;
using Peaks = Array<std::int64_t>;

// Pairs are taken in runs, so that one group's words stay in cache while its moments are found.
constexpr std::size_t pairs_per_run = 512;

Block block_of(const BlockArrays& arrays) {
    const auto& [first, last, cells, count] = arrays;
    check(first.size() == last.size(), "each peak of a block needs a first and a last entry");
    const std::size_t peaks = first.size(), entries = cells.size();
    return {first.data(), last.data(), cells.data(), peaks, entries, count};
}

std::pair<Places, Array<Cell>> by_peak(const Peaks& first, const Peaks& last, const Places& indices,
                                       std::size_t peaks) {
    check(first.size() == last.size(), "each cell needs a first and a last entry");
    std::vector<Row> rows;
    std::size_t entries = 0;
    for (py::ssize_t cell = 0; cell < first.size(); ++cell) {
        const std::int64_t begin = first.data()[cell], end = last.data()[cell];
        check(0 <= begin && begin <= end && end <= indices.size(), "a cell is out of range");
        rows.push_back({indices.data() + begin, indices.data() + end});
        entries += end - begin;
    }
    check(entries <= INT32_MAX && peaks < INT32_MAX, "a block has too many entries or peaks");
    Places starts(peaks + 1);
    Array<Cell> cells(entries);
    {
        py::gil_scoped_release released;
        sort_by_peak(std::move(rows), peaks, starts.mutable_data(), cells.mutable_data());
    }
    return {starts, cells};
}

template <bool OverCells>
Array<float> sums(const BlockArrays& arrays, const Array<float>& values) {
    const Block block = block_of(arrays);
    check(values.ndim() == 2 &&
              std::size_t(values.shape(0)) == (OverCells ? block.cell_count : block.peaks),
          "the values do not fit the block");
    const std::size_t width = values.shape(1);
    Array<float> result({OverCells ? block.peaks : block.cell_count, width});
    float* out = result.mutable_data();
    const pyreg::simd::Path path = pyreg::simd::selected_path();
    py::gil_scoped_release released;
    (OverCells ? sum_over_cells : sum_over_peaks)(block, values.data(), width, path, out);
    return result;
}

Panel make_panel(const std::vector<BlockArrays>& arrays, const Array<double>& basis,
                 const Labels& labels, std::size_t right_peaks) {
    check(!arrays.empty() && basis.ndim() == 2, "a panel needs a block and a basis matrix");
    Basis view{basis.data(), std::size_t(basis.shape(0)), std::size_t(basis.shape(1))};
    if (labels) {
        const auto& [columns, values, width] = *labels;
        check(columns.size() == 2 * basis.shape(0) && values.size() == columns.size() &&
                  width <= std::size_t(columns.size()),
              "the labels do not fit the basis");
        view = {view.values, view.cells, view.width, columns.data(), values.data(), width};
    }
    std::vector<Block> blocks;
    for (const BlockArrays& block : arrays) blocks.push_back(block_of(block));
    const pyreg::simd::Path path = pyreg::simd::selected_path();
    py::gil_scoped_release released;
    return Panel(blocks, blocks[0].peaks, right_peaks, view, path);
}

Pairs checked_pairs(const Panels& left, const Panels& right, const Peaks& i, const Peaks& j) {
    check(!left.empty() && left.size() == right.size(), "each side needs a panel per group");
    check(i.size() == j.size(), "each pair needs two peaks");
    const auto peaks_needed = [](const Peaks& peaks) {
        std::uint64_t largest = 0;  // a negative number is larger than any other
        const std::int64_t* end = peaks.data() + peaks.size();
        for (const std::int64_t* peak = peaks.data(); peak != end; ++peak) {
            largest = std::max<std::uint64_t>(largest, *peak);
        }
        check(largest < INT32_MAX, "a peak is out of range");
        return largest + (peaks.size() > 0);
    };
    const std::size_t left_peaks = peaks_needed(i), right_peaks = peaks_needed(j);
    for (std::size_t k = 0; k < left.size(); ++k) {
        check(left[k] && right[k] && left[k]->has_basis_like(*right[k]), "the panels differ");
        check(left_peaks <= left[k]->peaks() && right_peaks <= right[k]->right_peaks(),
              "a peak is out of range");
    }
    return {i.data(), j.data(), std::size_t(i.size())};
}

Array<double> covariances(const Panels& left, const Panels& right, const Peaks& i, const Peaks& j) {
    const Pairs pairs = checked_pairs(left, right, i, j);
    Array<double> result({left.size(), pairs.count});
    double* out = result.mutable_data();
    py::gil_scoped_release released;
    for (std::size_t k = 0; k < left.size(); ++k) {
        left[k]->covariances(*right[k], pairs, out + k * pairs.count);
    }
    return result;
}

Array<double> gradients(const Panels& left, const Panels& right, const Peaks& i, const Peaks& j,
                        const std::vector<double>& weights, const Array<double>& thresholds) {
    const Pairs pairs = checked_pairs(left, right, i, j);
    check(weights.size() == left.size(), "each group needs a weight");
    check(thresholds.size() == i.size(), "each pair needs a threshold");
    Array<double> result(pairs.count);
    double* out = result.mutable_data();
    py::gil_scoped_release released;
    squared_gradients(left, right, pairs, weights.data(), thresholds.data(), out);
    return result;
}

Array<double> evidence(const Panels& left, const Panels& right, const Peaks& i, const Peaks& j,
                       const std::vector<double>& log_depths) {
    const Pairs pairs = checked_pairs(left, right, i, j);
    check(log_depths.size() == left.size(), "each group needs a depth");
    const std::size_t groups = left.size();
    Array<double> result({pairs.count, groups + 2});
    double* out = result.mutable_data();
    Evidence tests(log_depths, pyreg::simd::selected_path());
    py::gil_scoped_release released;
    std::vector<Moments> moments(pairs_per_run * groups);
    for (std::size_t start = 0; start < pairs.count; start += pairs_per_run) {
        const Pairs run = pairs.run(start, pairs_per_run);
        for (std::size_t k = 0; k < groups; ++k) {
            left[k]->moments(*right[k], run, &moments[k], groups);
        }
        tests.evaluate(moments.data(), run.count, out + start * (groups + 2));
    }
    return result;
}

}  // namespace

PYBIND11_MODULE(covariance, module) {
    py::class_<Panel>(module, "Panel")
        .def(py::init(&make_panel))
        .def("summed_variance", &Panel::summed_variance);
    module.def("by_peak", &by_peak);
    module.def("sum_over_cells", &sums<true>);
    module.def("sum_over_peaks", &sums<false>);
    module.def("covariances", &covariances);
    module.def("squared_gradients", &gradients);
    module.def("evidence", &evidence);
}
