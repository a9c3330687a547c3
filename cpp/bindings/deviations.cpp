#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "deviations/sets.hpp"

namespace py = pybind11;
using namespace pyreg::deviations;

namespace {

constexpr int flat = py::array::c_style | py::array::forcecast;
using Starts = py::array_t<std::int64_t, flat>;
using Numbers = py::array_t<std::int32_t, flat>;
template <class Value>
using Array = py::array_t<Value, flat>;
using Values = Array<double>;

template <class Value>
Sparse<Value> rows_of(const Starts& starts, const Numbers& columns, const Array<Value>* values) {
    if (starts.size() == 0 || (values && values->size() != columns.size())) {
        throw std::invalid_argument("the arrays are not those of a CSR matrix");
    }
    return {starts.data(), columns.data(), values ? values->data() : nullptr,
            std::size_t(starts.size() - 1), std::size_t(columns.size())};
}

Sets make_sets(const Starts& starts, const Numbers& columns,
               const std::optional<Array<float>>& weights, std::size_t sets, const Numbers& bin,
               const Values& shares, std::size_t bins) {
    const Weights rows = rows_of(starts, columns, weights ? &*weights : nullptr);
    if (std::size_t(bin.size()) != rows.rows || shares.size() != bin.size()) {
        throw std::invalid_argument("each peak needs a bin and a share");
    }
    const pyreg::simd::Path path = pyreg::simd::selected_path();
    py::gil_scoped_release released;
    return Sets(rows, sets, bin.data(), shares.data(), bins, path);
}

Values moments(const Sets& sets) {
    Values found({std::size_t{2}, sets.bins(), sets.sets()});
    double* const means = found.mutable_data();
    {
        py::gil_scoped_release released;
        sets.moments(means, means + sets.bins() * sets.sets());
    }
    return found;
}

py::tuple measure(const Sets& sets, const Starts& starts, const Numbers& peaks,
                  const Values& values) {
    const Rows rows = rows_of(starts, peaks, &values);
    Values sums({rows.rows, sets.sets()});
    Values totals({rows.rows, sets.bins()}), squares({rows.rows, sets.bins()});
    double* out[] = {sums.mutable_data(), totals.mutable_data(), squares.mutable_data()};
    {
        py::gil_scoped_release released;
        sets.measure(rows, out[0], out[1], out[2]);
    }
    return py::make_tuple(sums, totals, squares);
}

}  // namespace

PYBIND11_MODULE(deviations, module) {
    py::class_<Sets>(module, "Sets")
        .def(py::init(&make_sets))
        .def("moments", &moments)
        .def("measure", &measure);
}
