// The solver in AVX2 registers. What it shares with other files is included before the pragma,
// and the rest is in an unnamed namespace, so the linker cannot hand AVX2 code to another path.
#include "glasso/component.hpp"

#if defined(__x86_64__)

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2")
#endif

constexpr std::size_t kRegisterBytes = 32;
#include "glasso/converge.hpp"

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace pyreg::glasso {

Solution solve_avx2(const Component& component, const Options& options, const double* start,
                    Heartbeat& heartbeat) {
    return solve_component(component, options, start, heartbeat);
}

}  // namespace pyreg::glasso

#endif
