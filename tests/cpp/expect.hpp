// What the C++ test programs share.
#ifndef SLUICE_TESTS_EXPECT_HPP
#define SLUICE_TESTS_EXPECT_HPP

#include <sluice.hpp>

#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr std::size_t MIB = 1 << 20;

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline void expect(bool holds, const char *text, const char *file, int line) {
    if (holds)
        return;
    std::fprintf(stderr, "%s:%d: %s\n", file, line, text);
    std::exit(1);
}

inline sluice_stats stats(int device = 0) {
    sluice_stats counters{};
    counters.size = sizeof counters;
    sluice::check(sluice_get_stats(device, &counters));
    return counters;
}

// Whether `action` throws an Exception whose text has `words`.
template <class Exception, class Action> bool throws(const char *words, Action action) {
    try {
        action();
    } catch (const Exception &thrown) {
        return std::strstr(thrown.what(), words) != nullptr;
    }
    return false;
}

#endif
