// Compiles plain loops once for each instruction set. Their arithmetic is the same on all of them.
#pragma once

#include "simd/path.hpp"

namespace pyreg::covariance {

#if defined(__x86_64__)
template <typename Work>
__attribute__((target("avx2,bmi2"), flatten)) void run_avx2(const Work& work) {
    work();
}
#endif

template <typename Work>
void run_on([[maybe_unused]] simd::Path path, const Work& work) {
#if defined(__x86_64__)
    if (path != simd::Path::portable) return run_avx2(work);
#endif
    work();
}

}  // namespace pyreg::covariance
