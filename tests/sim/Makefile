# Builds the simulated driver, runtimes and libraries: make OUT=FOLDER [windows]
OUT ?= ../../target/sim
CFLAGS = -O1 -U_FORTIFY_SOURCE -Wall -Wextra -Werror -fPIC -pthread
SHARED = -shared -Wl,-Bsymbolic -Wl,-soname,$(@F)

all: $(OUT)/libcuda.so.1 $(OUT)/libcudart.so.13 $(OUT)/libcudart.so.12 $(OUT)/libcudart_static.a $(OUT)/libcublas.so.13 $(OUT)/libnccl.so.2 $(OUT)/libsanitizer-public.so $(OUT)/older/libsanitizer-public.so $(OUT)/toolkit/extras/CUPTI/lib64/libcupti.so.13

DRIVER = $(wildcard driver*) tool.h steps.h cuda_api.h system.h ../../shim/device/scan.h

$(OUT)/libcuda.so.1: $(DRIVER) | $(OUT)
	$(CC) $(CFLAGS) $(SHARED) $(filter %.c,$^) -o $@

# As in NVIDIA's, each symbol's version is the library's name.
$(OUT)/libcudart.so.%: runtime.c cuda_api.h system.h | $(OUT)
	$(CC) $(CFLAGS) $(SHARED) -DVERSION=$*000 -Wl,--default-symver $< -o $@ -ldl

$(OUT)/libcudart_static.a: runtime.c cuda_api.h system.h | $(OUT)
	$(CC) $(CFLAGS) -fvisibility=hidden -c $< -o $(OUT)/runtime.o
	$(AR) rcs $@ $(OUT)/runtime.o

$(OUT)/libcublas.so.13: cublas.c $(OUT)/libcuda.so.1
	$(CC) $(CFLAGS) $(SHARED) $^ -o $@

$(OUT)/libnccl.so.2: nccl.c nccl_api.h $(OUT)/libcuda.so.1
	$(CC) $(CFLAGS) $(SHARED) $(filter-out %.h,$^) -o $@

$(OUT)/toolkit/extras/CUPTI/lib64/libcupti.so.13: cupti.c $(OUT)/libcuda.so.1
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SHARED) $^ -o $@

$(OUT)/older/libsanitizer-public.so: private CFLAGS += -DOLDER
$(OUT)/libsanitizer-public.so $(OUT)/older/libsanitizer-public.so: $(wildcard sanitizer* ../../shim/device/*.h) copy.h race_host.h ../../shim/device/race.cu $(OUT)/libcuda.so.1
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SHARED) -I. $(filter-out %.h %.cu,$^) -o $@

MINGW = x86_64-w64-mingw32-gcc $(CFLAGS)

windows: $(OUT)/nvcuda.dll $(OUT)/cudart64_13.dll $(OUT)/cudart_static.o $(OUT)/cudart_delayed.a

$(OUT)/nvcuda.dll: $(DRIVER) | $(OUT)
	$(MINGW) -shared -static $(filter %.c,$^) -o $@

$(OUT)/cudart64_13.dll: runtime.c cuda_api.h system.h | $(OUT)
	$(MINGW) -shared -static $< -o $@ -Wl,--output-def,$(OUT)/cudart.def

$(OUT)/cudart_delayed.a: $(OUT)/cudart64_13.dll
	cd $(OUT) && x86_64-w64-mingw32-dlltool -d cudart.def -D $(<F) -y $@

$(OUT)/cudart_static.o: runtime.c cuda_api.h system.h | $(OUT)
	$(MINGW) -c $< -o $@

$(OUT):
	mkdir -p $@
