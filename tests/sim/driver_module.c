// Modules, with their kernels and variables. Only the declarations in their PTX are read.
#include "driver.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cuModuleLoadData(Handle *module, const void *image) {
    CALL(true);
    REQUIRE(module, INVALID_VALUE);
    Object *made = *module = make(MODULE, current);
    made->code.text = image;
    if (sim_tool) sim_tool->on_module(made);
    return 0;
}

int cuModuleUnload(Handle module) {
    CALL(false);
    REQUIRE(is_live(module, MODULE), INVALID_HANDLE);
    wait_for_context(((Object *)module)->context);
    if (sim_tool) sim_tool->on_unload(module);
    free_memory_of(module);
    return destroy(module, MODULE);
}

// What follows the declaration of `name`, which `format` spells.
static const char *find_declaration(Object *module, const char *format, const char *name) {
    char heading[160];
    snprintf(heading, sizeof heading, format, name);
    const char *found = strstr(module->code.text, heading);
    return found ? found + strlen(heading) : 0;
}

// Each parameter must be like `.param .u32 name`, `.param .f32 name` or `.param .u64 name[count]`.
static void read_parameters(Object *made, const char *text) {
    size_t offset = 0;
    for (const char *end = strchr(text, ')'); (text = strstr(text, ".param .")) && text < end;) {
        if (made->function.count == PARAMETERS) abort();
        text += strlen(".param .u");
        const char *after = text + strcspn(text, "[,)");
        size_t bytes = atoi(text) / 8, size = *after == '[' ? bytes * atoi(after + 1) : bytes;
        offset = (offset + bytes - 1) & -bytes;
        made->function.parameters[made->function.count].offset = offset;
        made->function.parameters[made->function.count++].size = size;
        offset += size;
    }
}

int cuModuleGetFunction(Handle *function, Handle module, const char *name) {
    CALL(true);
    REQUIRE(is_live(module, MODULE), INVALID_HANDLE);
    const char *entry = find_declaration(module, ".entry %s(", name);
    // cutrace's own kernels come as machine code, and have one parameter.
    unsigned short own_bytes = 0;
    Kernel *own = find_scan(name, &own_bytes);
    for (const ToolKernel *kernel = sim_tool ? sim_tool->kernels : 0; kernel && kernel->name; kernel++)
        if (!strcmp(name, kernel->name)) own = kernel->body, own_bytes = kernel->parameter_bytes;
    if (!own) REQUIRE(entry, NOT_FOUND);
    if (getenv("SIM_LAZY_LOADING")) wait_for_context(current);
    Object *made = *function = make(FUNCTION, current);
    made->parent = module;
    made->function.body = own ?: find_kernel(name);
    snprintf(made->function.name, sizeof made->function.name, "%s", name);
    if (own) made->function.parameters[made->function.count++].size = own_bytes;
    else read_parameters(made, entry);
    return 0;
}

// A variable must be declared as `.global .b8 name[size]`.
int cuModuleGetGlobal_v2(Address *pointer, size_t *size, Handle module, const char *name) {
    CALL(true);
    REQUIRE(is_live(module, MODULE), INVALID_HANDLE);
    const char *length = find_declaration(module, ".global .b8 %s[", name);
    REQUIRE(length, NOT_FOUND);
    Object *variable = 0;
    while ((variable = next_object(variable, VARIABLE)) && (variable->parent != module || strcmp(variable->code.name, name))) continue;
    if (!variable) {
        Address address;
        TRY(allocate_variable(&address, atoi(length), module));
        if (sim_tool) sim_tool->on_variable(address, atoi(length));
        variable = make(VARIABLE, current);
        variable->parent = module;
        variable->code.address = address;
        snprintf(variable->code.name, sizeof variable->code.name, "%s", name);
    }
    if (pointer) *pointer = variable->code.address;
    if (size) *size = atoi(length);
    return 0;
}

int cuFuncGetName(const char **name, Handle function) {
    CALL(false);
    // This stands for the lack of the function.
    REQUIRE(!getenv("SIM_VERSION") || atoi(getenv("SIM_VERSION")) >= 12030, NOT_SUPPORTED);
    REQUIRE(is_live(function, FUNCTION), INVALID_HANDLE);
    *name = ((Object *)function)->function.name;
    return 0;
}

int cuFuncGetModule(Handle *module, Handle function) {
    CALL(false);
    REQUIRE(is_live(function, FUNCTION), INVALID_HANDLE);
    *module = ((Object *)function)->parent;
    return 0;
}

// It answers only for the static shared memory, of which no kernel has any.
int cuFuncGetAttribute(int *value, int attribute, Handle function) {
    CALL(false);
    if (!is_live(function, FUNCTION) || attribute != 1) return INVALID_VALUE;
    *value = 0;
    return 0;
}

int cuFuncGetParamInfo(Handle function, size_t index, size_t *offset, size_t *size) {
    CALL(true);
    REQUIRE(is_live(function, FUNCTION), INVALID_HANDLE);
    Object *object = function;
    REQUIRE(index < (size_t)object->function.count, INVALID_VALUE);
    *offset = object->function.parameters[index].offset;
    *size = object->function.parameters[index].size;
    return 0;
}
