// Large arrays on the CPU. Their first touch can cost more than the work that fills them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace splatad {

// Where Linux gives huge pages only on request, this asks for them: one fault then serves 2 MiB and not 4 KiB.
inline void prefer_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
    constexpr uintptr_t kPage = 2 << 20;
    const uintptr_t begin = (address + kPage - 1) / kPage * kPage, end = (address + bytes) / kPage * kPage;
    if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

template <class T>
using Buffer = std::unique_ptr<T[]>;

template <class T>
Buffer<T> uninitialised(size_t count) {
    Buffer<T> buffer(new T[count]);
    prefer_huge_pages(reinterpret_cast<uintptr_t>(buffer.get()), count * sizeof(T));
    return buffer;
}

// Zeros that start on a cache line, so that no vector among them spans two.
class AlignedFloats {
  public:
    explicit AlignedFloats(size_t count) : lines(count / 16 + 1) {}
    float* data() { return reinterpret_cast<float*>(lines.data()); }
    float& operator[](size_t index) { return data()[index]; }

  private:
    struct alignas(64) Line {
        float values[16];
    };
    std::vector<Line> lines;
};

// What a kernel returns when only it can know the length.
struct Integers {
    Buffer<int> values;
    size_t count;
};

}  // namespace splatad
