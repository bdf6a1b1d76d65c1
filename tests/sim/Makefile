# Builds the simulated driver and runtimes: make OUT=FOLDER
OUT ?= ../../target/sim
CFLAGS = -O1 -Wall -Wextra -Werror -fPIC -pthread
SHARED = -shared -Wl,-Bsymbolic -Wl,-soname,$(@F)

all: $(OUT)/libcuda.so.1 $(OUT)/libcudart.so.13 $(OUT)/libcudart.so.12 $(OUT)/libcudart_static.a $(OUT)/toolkit/extras/CUPTI/lib64/libcupti.so.13

$(OUT)/libcuda.so.1: $(wildcard driver*) cuda_api.h | $(OUT)
	$(CC) $(CFLAGS) $(SHARED) $(filter %.c,$^) -o $@

# As in NVIDIA's, each symbol's version is the library's name.
$(OUT)/libcudart.so.%: runtime.c cuda_api.h | $(OUT)
	$(CC) $(CFLAGS) $(SHARED) -DVERSION=$*000 -Wl,--default-symver $< -o $@ -ldl

$(OUT)/libcudart_static.a: runtime.c cuda_api.h | $(OUT)
	$(CC) $(CFLAGS) -fvisibility=hidden -c $< -o $(OUT)/runtime.o
	$(AR) rcs $@ $(OUT)/runtime.o

$(OUT)/toolkit/extras/CUPTI/lib64/libcupti.so.13: cupti.c $(OUT)/libcuda.so.1
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SHARED) $^ -o $@

$(OUT):
	mkdir -p $@
