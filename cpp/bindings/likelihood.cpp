#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "likelihood/sites.hpp"

namespace py = pybind11;
using pyreg::likelihood::Motif;
using pyreg::likelihood::Sites;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;

namespace {

template <bool Locate>
py::object sum(const Sites& sites, const std::vector<std::string>& sequences,
               const Floats& weights) {
    py::ssize_t bases = 0;
    for (const std::string& sequence : sequences) bases += sequence.size();
    if (weights.size() != bases) throw py::value_error("one weight per base");
    const auto path = pyreg::simd::selected_path();
    const std::size_t rows = sequences.size(), located = Locate ? rows : 0;
    Floats sums({rows, sites.motif_count()}), best({located, sites.motif_count()});
    py::array_t<std::int32_t> place({located, sites.motif_count()});
    float* const sums_data = sums.mutable_data();
    float* const best_data = Locate ? best.mutable_data() : nullptr;
    std::int32_t* const place_data = place.mutable_data();
    {
        py::gil_scoped_release release;
        sites.sum(sequences, weights.data(), path, sums_data, best_data, place_data);
    }
    return Locate ? py::object(py::make_tuple(sums, best, place)) : py::object(sums);
}

}  // namespace

PYBIND11_MODULE(likelihood, module) {
    module.attr("MAX_COLUMNS") = pyreg::likelihood::kMaxColumns;
    py::class_<Sites>(module, "Sites")
        .def(py::init<const std::vector<Motif>&>(), py::arg("ratios"))
        .def("sums", &sum<false>, py::arg("sequences"), py::arg("weights"))
        .def("sums_and_best", &sum<true>, py::arg("sequences"), py::arg("weights"));
}
