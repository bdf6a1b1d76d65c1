// Stands in for XLA's allocator, with the same mangled names. Built with hidden symbols it is JAX's plugin, and with
// -DTENSORFLOW it is TensorFlow's library, whose GPUs have a class of their own. Each pool has 1 MiB.
#include "bfc.h"
#include <dlfcn.h>
#include <map>

namespace tsl {
struct AllocationAttributes {};
#ifdef OTHER_VERSION
typedef const void *Freed;
#else
typedef void *Freed;
#endif

class BFCAllocator {
  public:
    explicit BFCAllocator(int type) : type(type) {}
    virtual ~BFCAllocator();
    virtual void *AllocateRaw(size_t alignment, size_t size) { return AllocateRaw(alignment, size, {}); }
    virtual void *AllocateRaw(size_t alignment, size_t size, const AllocationAttributes &attributes);
    virtual void DeallocateRaw(Freed block);
    virtual size_t AllocatedSize(const void *block) const;
    virtual int GetMemoryType() const;
    // The real class has this many more.
#define OTHER(name) virtual void name() {}
    OTHER(a) OTHER(b) OTHER(c) OTHER(d) OTHER(e) OTHER(f) OTHER(g) OTHER(h) OTHER(i) OTHER(j) OTHER(k)

  private:
    int type;
    void *segment = 0;
    std::map<const void *, size_t> blocks;
};

BFCAllocator::~BFCAllocator() {}

void *BFCAllocator::AllocateRaw(size_t, size_t size, const AllocationAttributes &) {
    if (!size) return 0;
    if (!segment && type == PAGEABLE_POOL) segment = malloc(MIB);
    if (!segment) OK(type == DEVICE_POOL ? cudaMalloc(&segment, MIB) : cudaMallocHost(&segment, MIB));
    char *start = (char *)segment;
    size = (size + 255) / 256 * 256;
    for (auto [block, length] : blocks)
        if (block < start + size) start = (char *)block + length;
    if (start + size > (char *)segment + MIB) return 0;
    blocks[start] = size;
    return start;
}

void BFCAllocator::DeallocateRaw(Freed block) { blocks.erase(block); }
size_t BFCAllocator::AllocatedSize(const void *block) const { return blocks.at(block); }
int BFCAllocator::GetMemoryType() const { return type; }
} // namespace tsl

#ifdef TENSORFLOW
struct GPUBFCAllocator : tsl::BFCAllocator {
    using BFCAllocator::BFCAllocator;
};
#else
typedef tsl::BFCAllocator GPUBFCAllocator;
#endif

static tsl::BFCAllocator *pools[4];
static Handle stream;
static int finished;

static void replay(void *block) {
    static void *address;
    static Handle executable;
    if (block != address) {
        Handle graph;
        OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
        OK(poke(address = block, 0, stream));
        OK(cuMemsetD8Async((Address)block + 4, 0, 4, stream));
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    }
    OK(cuGraphLaunch(executable, stream));
    // This is how XLA learns that its work is done.
    auto launch = (decltype(&cuLaunchHostFunc))dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchHostFunc");
    OK(launch(stream, [](void *count) { ++*(int *)count; }, &finished));
}

extern "C" __attribute__((visibility("default"))) const Framework *GetPjrtApi() {
    static const Framework framework = {
        [](int pool, size_t size) { return pools[pool]->AllocateRaw(256, size); },
        [](int pool, void *block) { pools[pool]->DeallocateRaw(block); },
        [](void *block) { OK(poke(block, 0, stream)); },
        replay,
        &finished,
    };
    if (!stream) {
        enter_primary_context();
        OK(cuStreamCreate(&stream, NON_BLOCKING));
        pools[DEVICE_POOL] = new GPUBFCAllocator(DEVICE_POOL);
        for (int type : {PAGEABLE_POOL, PINNED_POOL}) pools[type] = new tsl::BFCAllocator(type);
    }
    return &framework;
}
