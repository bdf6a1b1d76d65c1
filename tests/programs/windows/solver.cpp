// Built as Visual Studio builds: with its mangling, and with a PDB.
namespace solver {
using Free = int(void *);

template <class T> struct Buffer {
    T *memory;
    __forceinline void release(Free *free) {
        free(memory); // BUG
    }
};

__declspec(dllexport) int finish(float *memory, Free *free) {
    Buffer<float> buffer{memory};
    free(memory);
    buffer.release(free);
    return 0;
}
} // namespace solver
