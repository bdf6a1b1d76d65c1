// Graphs. An executable graph is a copy, and a launch puts its nodes on the stream one after another.
//
// Of two nodes with no path between them, the later one tends to run first, so that a missing edge shows. Branches do not
// run at the same time: one that spins until another has run may never end.
#include "driver.h"
#include <stdlib.h>

enum Mark { UNSEEN, ON_PATH, SORTED };
enum { TOPOLOGY_CHANGED = 2 };
enum { KERNEL_NODE = 0, EMPTY_NODE = 5 };

// Makes room for one more in an array whose capacity is a power of two.
static void *grown(void *array, size_t count, size_t size) {
    return count & (count - 1) ? array : realloc(array, (count ? 2 * count : 1) * size);
}

static Work *copy_of(const Work *work) { return work ? make_work(work->run, work->data, work->size) : 0; }

static void replace_work(Node *node, Work *work) {
    free(node->work);
    node->work = work;
}

Node *add_node(Object *graph, Work *work) {
    Node *node = malloc(sizeof *node);
    *node = (Node){.graph = graph, .index = graph->graph.count, .work = work};
    graph->graph.nodes = grown(graph->graph.nodes, graph->graph.count, sizeof node);
    return graph->graph.nodes[graph->graph.count++] = node;
}

void add_edge(const Node *from, Node *to) {
    to->dependencies = grown(to->dependencies, to->dependency_count, sizeof *to->dependencies);
    to->dependencies[to->dependency_count++] = from->index;
}

void destroy_graph(Object *graph) {
    for (size_t at = 0; at < graph->graph.count; at++) {
        Node *node = graph->graph.nodes[at];
        free(node->work), free(node->dependencies), free(node);
    }
    free(graph->graph.nodes), free(graph->graph.order);
    graph->kind = 0;
}

typedef struct { char *marks; size_t *order, count; } Sort;

static Sort begin_sort(const Object *graph) { return (Sort){calloc(graph->graph.count + 1, 1), calloc(graph->graph.count + 1, sizeof(size_t)), 0}; }

// Appends `node` after all that it depends on. False if that has a cycle.
static bool sort_up_to(Sort *sort, const Node *node) {
    if (sort->marks[node->index] != UNSEEN) return sort->marks[node->index] == SORTED;
    sort->marks[node->index] = ON_PATH;
    for (size_t at = node->dependency_count; at--;)
        if (!sort_up_to(sort, node->graph->graph.nodes[node->dependencies[at]])) return false;
    sort->marks[node->index] = SORTED;
    sort->order[sort->count++] = node->index;
    return true;
}

bool follows_all(const Node *last) {
    Sort sort = begin_sort(last->graph);
    sort_up_to(&sort, last);
    free(sort.marks), free(sort.order);
    return sort.count == last->graph->graph.count;
}

int cuGraphCreate(Handle *graph, unsigned flags) {
    CALL(false);
    REQUIRE(graph && !flags, INVALID_VALUE);
    *graph = make(GRAPH, 0);
    return 0;
}

int cuGraphGetNodes(Handle graph, Handle *nodes, size_t *count) {
    CALL(false);
    REQUIRE(is_live(graph, GRAPH), INVALID_VALUE);
    size_t found = 0;
    for (size_t at = 0; at < ((Object *)graph)->graph.count && (!nodes || found < *count); at++) {
        Node *node = ((Object *)graph)->graph.nodes[at];
        if (nodes && !node->is_join) nodes[found] = node;
        found += !node->is_join;
    }
    *count = found;
    return 0;
}

// An edge into or out of a node that only joins others is left out.
int cuGraphGetEdges_v2(Handle graph, Handle *from, Handle *to, Address *data, size_t *count) {
    CALL(false);
    REQUIRE(is_live(graph, GRAPH), INVALID_VALUE);
    Node **nodes = ((Object *)graph)->graph.nodes;
    size_t found = 0;
    for (size_t at = 0; at < ((Object *)graph)->graph.count; at++) {
        for (size_t edge = 0; edge < nodes[at]->dependency_count && (!from || found < *count); edge++) {
            Node *source = nodes[nodes[at]->dependencies[edge]];
            if (source->is_join || nodes[at]->is_join) continue;
            if (from) from[found] = source, to[found] = nodes[at];
            if (data) data[found] = 0;
            found++;
        }
    }
    *count = found;
    return 0;
}

// It tells only kernels from the rest.
int cuGraphNodeGetType(Handle node, int *type) {
    CALL(false);
    *type = kernel_of(((Node *)node)->work) ? KERNEL_NODE : EMPTY_NODE;
    return 0;
}

// It answers only for the function.
int cuGraphKernelNodeGetParams_v2(Handle node, KernelNode *kernel) {
    CALL(false);
    *kernel = (KernelNode){.function = kernel_of(((Node *)node)->work)};
    return kernel->function ? 0 : INVALID_VALUE;
}

static bool are_in(Handle graph, const Handle *nodes, size_t count) {
    while (count && nodes[count - 1] && ((Node *)nodes[count - 1])->graph == graph) count--;
    return !count && is_live(graph, GRAPH);
}

static int add_after(Handle *node, Handle graph, const Handle *after, size_t count, Work *work) {
    bool is_valid = node && are_in(graph, after, count);
    if (!is_valid) free(work);
    REQUIRE(is_valid, INVALID_VALUE);
    Node *made = add_node(graph, work);
    for (size_t at = 0; at < count; at++) add_edge(after[at], made);
    *node = made;
    return 0;
}

int cuGraphAddEmptyNode(Handle *node, Handle graph, const Handle *after, size_t count) {
    CALL(false);
    return add_after(node, graph, after, count, 0);
}

int cuGraphAddKernelNode_v2(Handle *node, Handle graph, const Handle *after, size_t count, const KernelNode *kernel) {
    CALL(true);
    Work *work;
    TRY(make_launch(&work, kernel));
    return add_after(node, graph, after, count, work);
}

int cuGraphAddMemsetNode(Handle *node, Handle graph, const Handle *after, size_t count, const MemsetNode *memset, Handle context) {
    (void)context;
    CALL(true);
    Work *work;
    TRY(make_memset(&work, memset));
    return add_after(node, graph, after, count, work);
}

int cuGraphAddDependencies(Handle graph, const Handle *from, const Handle *to, size_t count) {
    CALL(false);
    REQUIRE(are_in(graph, from, count) && are_in(graph, to, count), INVALID_VALUE);
    for (size_t at = 0; at < count; at++) add_edge(from[at], to[at]);
    return 0;
}

int cuGraphKernelNodeSetParams_v2(Handle node, const KernelNode *kernel) {
    CALL(true);
    Work *work;
    REQUIRE(node, INVALID_VALUE);
    TRY(make_launch(&work, kernel));
    replace_work(node, work);
    return 0;
}

int cuGraphInstantiateWithFlags(Handle *exec, Handle graph, Address flags) {
    (void)flags;
    CALL(true);
    REQUIRE(is_live(graph, GRAPH), INVALID_HANDLE);
    Object *source = graph;
    Sort sort = begin_sort(source);
    bool is_acyclic = true;
    for (size_t at = source->graph.count; is_acyclic && at--;) is_acyclic = sort_up_to(&sort, source->graph.nodes[at]);
    free(sort.marks);
    if (!is_acyclic) free(sort.order);
    REQUIRE(is_acyclic, INVALID_VALUE);
    Object *made = *exec = make(GRAPH_EXEC, 0);
    made->graph.order = sort.order;
    for (size_t at = 0; at < source->graph.count; at++) {
        Node *original = source->graph.nodes[at], *node = add_node(made, copy_of(original->work));
        node->original = original;
        for (size_t edge = 0; edge < original->dependency_count; edge++) add_edge(source->graph.nodes[original->dependencies[edge]], node);
    }
    return 0;
}

int cuGraphExecKernelNodeSetParams_v2(Handle exec, Handle node, const KernelNode *kernel) {
    CALL(true);
    REQUIRE(is_live(exec, GRAPH_EXEC) && node, INVALID_VALUE);
    Object *object = exec;
    size_t index = ((Node *)node)->index;
    REQUIRE(index < object->graph.count && object->graph.nodes[index]->original == node, INVALID_VALUE);
    return cuGraphKernelNodeSetParams_v2(object->graph.nodes[index], kernel);
}

static bool is_like(const Node *one, const Node *other) {
    bool is_same = (one->work ? one->work->run : 0) == (other->work ? other->work->run : 0) && one->dependency_count == other->dependency_count;
    for (size_t at = 0; is_same && at < one->dependency_count; at++) is_same = one->dependencies[at] == other->dependencies[at];
    return is_same;
}

int cuGraphExecUpdate_v2(Handle exec, Handle graph, UpdateResult *result) {
    CALL(true);
    REQUIRE(is_live(exec, GRAPH_EXEC) && is_live(graph, GRAPH) && result, INVALID_VALUE);
    Object *target = exec, *source = graph;
    bool is_same_shape = target->graph.count == source->graph.count;
    for (size_t at = 0; is_same_shape && at < source->graph.count; at++) is_same_shape = is_like(target->graph.nodes[at], source->graph.nodes[at]);
    *result = (UpdateResult){.result = is_same_shape ? 0 : TOPOLOGY_CHANGED};
    REQUIRE(is_same_shape, UPDATE_FAILURE);
    for (size_t at = 0; at < source->graph.count; at++) replace_work(target->graph.nodes[at], copy_of(source->graph.nodes[at]->work));
    return 0;
}

int cuGraphLaunch(Handle exec, Handle stream) {
    CALL(true);
    REQUIRE(is_live(exec, GRAPH_EXEC), INVALID_HANDLE);
    TRY(check_submission(stream));
    if (capture_of(stream)) return invalidate(capture_of(stream), CAPTURE_UNSUPPORTED);
    Object *object = exec;
    Point newest = {0};
    for (size_t at = 0; at < object->graph.count; at++) {
        Work *work = copy_of(object->graph.nodes[object->graph.order[at]]->work);
        if (work) begin_launch(work, true);
        if (work) newest = enqueue(stream, work);
    }
    wait_for_room(newest);
    return 0;
}

static int finish(Handle graph, enum Kind kind) {
    CALL(false);
    REQUIRE(is_live(graph, kind), INVALID_HANDLE);
    destroy_graph(graph);
    return 0;
}

int cuGraphDestroy(Handle graph) { return finish(graph, GRAPH); }
int cuGraphExecDestroy(Handle exec) { return finish(exec, GRAPH_EXEC); }
