#include "consensus/consensus.hpp"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>

namespace py = pybind11;
namespace consensus = pyreg::consensus;

namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Longs = Array<std::int64_t>;
using Ints = Array<std::int32_t>;
using BlockArrays = std::tuple<std::int32_t, Array<double>, Longs, Ints, Longs, Ints>;

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
    return py::array_t<T>(static_cast<py::ssize_t>(values.size()), values.data());
}

py::tuple combine(const std::vector<BlockArrays>& arrays, const std::vector<double>& shares,
                  const Longs& first, const Longs& entries, double score_scale, double alpha,
                  double beta, double theta, double continuity, double cutoff, bool clip,
                  bool keep_strongest) {
    std::vector<consensus::Block> blocks;
    for (const auto& [replicate, scores, offsets, listed, elements, contigs] : arrays) {
        if (offsets.size() != scores.size() + 1) throw py::value_error("offsets are out of range");
        blocks.push_back({replicate, scores.size(), listed.size(), elements.size() / 2,
                          contigs.size(), scores.data(), offsets.data(), listed.data(),
                          reinterpret_cast<const consensus::PackedElement*>(elements.data()),
                          contigs.data()});
    }
    if (first.size() == 0) throw py::value_error("first must not be empty");
    const consensus::Edges edges{first.size() - 1, entries.size(), first.data(), entries.data()};
    consensus::Parameters parameters{score_scale, alpha, beta, theta, continuity, cutoff};
    parameters.clip = clip;
    parameters.keep_strongest = keep_strongest;
    const pyreg::simd::Path path = pyreg::simd::selected_path();

    consensus::Result result;
    {
        py::gil_scoped_release release;
        result = consensus::combine(blocks, shares, edges, parameters, path);
    }
    return py::make_tuple(to_array(result.scores), to_array(result.outcomes),
                          to_array(result.offsets), to_array(result.contig), to_array(result.start),
                          to_array(result.end), to_array(result.support));
}

}  // namespace

PYBIND11_MODULE(consensus, module) {
    module.def("combine", &combine, py::arg("blocks"), py::arg("shares"), py::arg("first"),
               py::arg("entries"), py::kw_only(), py::arg("score_scale"), py::arg("alpha"),
               py::arg("beta"), py::arg("theta"), py::arg("continuity"), py::arg("cutoff"),
               py::arg("clip"), py::arg("keep_strongest"));
    module.attr("CONTIG_SHIFT") = consensus::kContigShift;
    module.attr("KEPT") = int{consensus::kKept};
    module.attr("RESCUED") = int{consensus::kRescued};
    module.attr("WEAK") = int{consensus::kWeak};
    module.attr("NO_ELEMENTS") = int{consensus::kNoElements};
    module.attr("FLAT") = int{consensus::kFlat};
    module.attr("UNCONVERGED") = int{consensus::kUnconverged};
}
