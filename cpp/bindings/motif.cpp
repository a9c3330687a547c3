#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "motif/quantile.hpp"
#include "motif/scanner.hpp"

namespace py = pybind11;
using pyreg::motif::Hit;
using pyreg::motif::Motif;
using pyreg::motif::Scanner;
using Matrix = py::array_t<double, py::array::c_style | py::array::forcecast>;

namespace {

Scanner make_scanner(const std::vector<Matrix>& scores, const std::vector<double>& thresholds) {
    if (scores.size() != thresholds.size()) throw py::value_error("one threshold per motif");
    std::vector<Motif> motifs(scores.size());
    for (std::size_t i = 0; i < motifs.size(); ++i) {
        if (scores[i].ndim() != 2 || scores[i].shape(1) != 4) {
            throw py::value_error("a motif's scores must have the shape (length, 4)");
        }
        motifs[i].threshold = thresholds[i];
        motifs[i].columns.resize(scores[i].shape(0));
        for (std::size_t column = 0; column < motifs[i].columns.size(); ++column) {
            std::memcpy(&motifs[i].columns[column], scores[i].data(column), 4 * sizeof(double));
        }
    }
    return Scanner(motifs);
}

Matrix sums(const Scanner& scanner, const std::vector<std::string>& sequences,
            std::size_t start_limit) {
    const auto path = pyreg::simd::selected_path();
    Matrix result({sequences.size(), scanner.motif_count()});
    double* const data = result.mutable_data();
    {
        py::gil_scoped_release release;
        std::fill_n(data, sequences.size() * scanner.motif_count(), 0.0);
        scanner.add_scores(sequences, start_limit, path, data);
    }
    return result;
}

py::array_t<Hit> hits(const Scanner& scanner, const std::vector<std::string>& sequences,
                      std::size_t start_limit) {
    const auto path = pyreg::simd::selected_path();
    std::vector<Hit> found;
    {
        py::gil_scoped_release release;
        found = scanner.hits(sequences, start_limit, path);
    }
    return py::array_t<Hit>(found.size(), found.data());
}

}  // namespace

PYBIND11_MODULE(motif, module) {
    PYBIND11_NUMPY_DTYPE(Hit, sequence, motif, start, minus, score);
    module.attr("MAX_MOTIF_LENGTH") = pyreg::motif::kMaxMotifLength;
    module.def("loss_quantile", &pyreg::motif::loss_quantile, py::arg("columns"), py::arg("share"),
               py::arg("limit"));
    py::class_<Scanner>(module, "Scanner")
        .def(py::init(&make_scanner), py::arg("scores"), py::arg("thresholds"))
        .def("sums", &sums, py::arg("sequences"), py::arg("start_limit"))
        .def("hits", &hits, py::arg("sequences"), py::arg("start_limit"));
}
