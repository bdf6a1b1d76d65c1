// Stands in for XLA, which describes each thunk to NVTX and builds its graphs node by node.
// Usage: app stream|graph WHAT [uploads|call]. It calls one compiled function three times, and the last call differs by WHAT.
// The third argument says which parts of the first and the last step are profiled: all from the uploads on, or only the call.
//
//   9  def model(x, y, ones):
//  10      ratio = x / y         a fusion, into a temporary
//  11      ratio = ratio / ones  a fusion that works in place
//  12      wide = library(ratio) a kernel whose arguments no shapes describe
//  13      return wide / ones    a fusion, into the result
#include "../support.h"
#include <math.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>

enum { COUNT = 4, BYTES = COUNT * sizeof(float), THUNKS = 4, LIBRARY = 2, LONG_NAME = 20000 };
static const char CODE[] = ".entry quotient(.param .u64 x, .param .u64 y, .param .u64 result)\n"
                           ".entry scale(.param .u64 result, .param .u64 x, .param .f32 factor, .param .u32 count)\n";

typedef struct { nvtxStringHandle_t title, hlo, lines, called; } Annotation;
static nvtxDomainHandle_t domain;
static uint64_t module_schema, thunk_schema;
static Annotation module, thunks[THUNKS];
static Handle stream, quotient, scale, graph, executable, nodes[THUNKS];

static nvtxStringHandle_t text(const char *format, int number) {
    static char whole[2 * LONG_NAME];
    snprintf(whole, sizeof whole, format, number, LONG_NAME, "");
    return nvtxDomainRegisterStringA(domain, whole);
}

static uint64_t schema(const nvtxPayloadSchemaEntry_t *entries, size_t count) {
    nvtxPayloadSchemaAttr_t attributes = {.entries = entries, .numEntries = count, .payloadStaticSize = sizeof(Annotation)};
    return nvtxPayloadSchemaRegister(domain, &attributes);
}

static void compile(const char *result_shape) {
#define FIELD(title, field) {.type = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, .name = title, .offset = offsetof(Annotation, field)}
    nvtxPayloadSchemaEntry_t of_module[] = {FIELD("Common source locations", lines)};
    nvtxPayloadSchemaEntry_t of_thunk[] = {FIELD("Source locations", lines), FIELD("HLO", hlo), FIELD("Called HLO", called)};
    module_schema = schema(of_module, 1), thunk_schema = schema(of_thunk, 3);
    module = (Annotation){.title = text("XlaModule:#hlo_module=jit_model,program_id=%d#", 0), .lines = text("\nother.py:%d[&lt;module&gt;]\n", 30)};
    const char *operands[THUNKS] = {"x, y", "step.0, ones", "step.1", "get-tuple-element, ones"};
    for (int at = 0; at < THUNKS; at++) {
        char hlo[200];
        snprintf(hlo, sizeof hlo, "step.%%d = %s %s(%s), kind=kLoop", result_shape, at == LIBRARY ? "custom-call" : "fusion", operands[at]);
        thunks[at] = (Annotation){
            text(at == LIBRARY ? "Thunk:#name=jit(model)/fft,hlo_op=step.%d#" : "Thunk:#name=jit(model)/div,hlo_op=step.%d#", at),
            text(hlo, at),
            text("\n- model.py:%d:4[model]\n", 10 + at),
            // What matters comes after more bytes than one record holds.
            text("\nfused.%d%*s{\n  b = f32[4]{0} parameter(1)\n  a = f32[4]{0} parameter(0)\n"
                 "  ROOT c = f32[4]{0} divide(a, b), metadata={op_name=\"jit(model)/div\" stack_frame_id=2}\n}", at),
        };
    }
}

static void push_title(const char *title) {
    nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = sizeof range, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = title};
    nvtxDomainRangePushEx(domain, &range);
}

static void push(const Annotation *annotation, uint64_t schema) {
    nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = sizeof range, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    range.message.registered = annotation->title;
    nvtxPayloadData_t payload = {schema, sizeof *annotation, annotation};
    range.payloadType = NVTX_PAYLOAD_TYPE_EXT, range.reserved0 = 1, range.payload.ullValue = (uintptr_t)&payload;
    nvtxDomainRangePushEx(domain, &range);
}

static Address upload(float first, float others) {
    Address array;
    OK(cuMemAlloc_v2(&array, BYTES));
    OK(cuMemcpyHtoD_v2(array, (float[]){first, others, others, others}, BYTES));
    return array;
}

static void run_thunk(int at, void **arguments, int in_graph) {
    KernelNode kernel = {.function = at == LIBRARY ? scale : quotient, .grid = {1, 1, 1}, .block = {1, 1, 1}, .parameters = arguments};
    push(&thunks[at], thunk_schema);
    if (!in_graph) OK(cuLaunchKernel(kernel.function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0));
    else if (executable) OK(cuGraphExecKernelNodeSetParams_v2(executable, nodes[at], &kernel));
    else OK(cuGraphAddKernelNode_v2(&nodes[at], graph, at ? &nodes[at - 1] : 0, at > 0, &kernel));
    nvtxDomainRangePop(domain);
}

static void instantiate(void) {
    size_t count;
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphGetNodes(graph, 0, &count));
    CHECK(count == THUNKS);
    OK(cuGraphGetEdges_v2(graph, 0, 0, 0, &count));
    CHECK(count == THUNKS - 1);
}

// A graph is updated only if something has changed.
static float call(Address x, Address y, Address ones, float factor, int in_graph) {
    static struct { Address x, y, temporaries, result; double factor; } now, before;
    now.x = x, now.y = y, now.factor = factor;
    OK(cuMemAlloc_v2(&now.temporaries, 256));
    OK(cuMemAlloc_v2(&now.result, BYTES));
    Address ratio = now.temporaries + 64, wide = now.temporaries + 128;
    push(&module, module_schema);
    if (!in_graph || memcmp(&now, &before, sizeof now)) {
        run_thunk(0, (void *[]){&x, &y, &ratio}, in_graph);
        run_thunk(1, (void *[]){&ratio, &ones, &ratio}, in_graph);
        run_thunk(LIBRARY, (void *[]){&wide, &ratio, &factor, &(int){COUNT}}, in_graph);
        run_thunk(3, (void *[]){&wide, &ones, &now.result}, in_graph);
    }
    if (in_graph && !executable) instantiate();
    push_title("Thunk:#hlo_op=command_buffer#");
    if (in_graph) OK(cuGraphLaunch(executable, stream));
    nvtxDomainRangePop(domain);
    nvtxDomainRangePop(domain);
    float result[COUNT];
    OK(cuMemcpyDtoH_v2(result, (before = now).result, BYTES));
    OK(cuMemFree_v2(now.result));
    OK(cuMemFree_v2(now.temporaries));
    return result[0];
}

int main(int count, char **arguments) {
    CHECK(count == 3 || count == 4);
#define IS(what) !strcmp(arguments[2], what)
    Handle code;
    int in_graph = !strcmp(arguments[1], "graph");
    enter_primary_context();
    OK(cuStreamCreate(&stream, 0));
    OK(cuModuleLoadData(&code, CODE));
    OK(cuModuleGetFunction(&quotient, code, "quotient"));
    OK(cuModuleGetFunction(&scale, code, "scale"));
    OK(cuGraphCreate(&graph, 0));
    domain = nvtxDomainCreateA("TSL");
    compile(IS("unknown-shapes") ? "f33<4>" : IS("wrong-shapes") ? "f32[4096]{0}" : "f32[4]{0}");
    Address ones = upload(1, 1), zeroes = upload(0, 0);
    if (IS("tuned")) {
        push_title("XlaCompile:#module=jit_model#");
        CHECK(isnan(call(zeroes, zeroes, ones, 1, 0)));
        nvtxDomainRangePop(domain);
    }
    for (int step = 0; step < 3; step++) {
        int is_last = step == 2, divides_by_zero = is_last && (IS("zero") || strstr(arguments[2], "shapes"));
        const char *profiled = count == 4 && step != 1 ? arguments[3] : "";
        if (!strcmp(profiled, "uploads")) OK(cuProfilerStart());
        Address x = upload(is_last && IS("data") ? NAN : 0, is_last && IS("other-data") ? 3 : 2), y = upload(!divides_by_zero, 1);
        if (is_last && IS("moved")) y = zeroes;
        if (!strcmp(profiled, "call")) OK(cuProfilerStart());
        printf("%g\n", call(x, y, ones, is_last && IS("library") ? INFINITY : is_last && IS("other-factor") ? 3 : 2, in_graph));
        if (*profiled) OK(cuProfilerStop());
        OK(cuMemFree_v2(x));
        if (y != zeroes) OK(cuMemFree_v2(y));
    }
}
