# Each target first installs whatever it needs and the machine lacks.
#
#   make              build everything into build/
#   make demo         replay a real trace with 5% of memory to spare, on a GPU or a simulated card
#   make test         run the tests; those that need a GPU are skipped without one
#   make gpu-test     run only those, and count a skip as a failure
#   make stock-test   run programs that are right on stock RUNS times, and random ones for SECONDS
#   make gpu-stress   run eight threads with real kernels for SECONDS, and as long spilling, on a GPU
#   make oversized-test  run a job of one and a half cards, on a GPU and a host with room for the rest
#   make pytorch-test  run real PyTorch on a simulated card, with no kernels; it downloads 3 GB
#   make tensorflow-test  run four real TensorFlows on a simulated card; it downloads 6 GB
#   make tensorflow-gpu-test  compare TensorFlow's jobs with stock's, on a GPU
#   make dali-test    run real DALI, on a GPU
#   make cluster-test  run real Ray and Dask as local clusters, on simulated cards
#   make cluster-gpu-test  run the same on a GPU, which their workers share
#   make triton-test  load models and share regions with a real Triton server, on a GPU
#   make cudf-test    run real cuDF beside PyTorch under one limit, on a GPU
#   make vllm-test    run real vLLM under a limit and compare its tokens with stock's, on a GPU
#   make upstream-test  run PyTorch's and CuPy's own tests on stock and on Sluice, on a GPU
#   make upstream-fetch  only fetch those, for a machine with no network
#   make soak         run OPERATIONS random calls on a simulated card, in JOBS processes
#   make mutants      take safeguards out of a copy of the library, and see a test fail for each
#   make coverage     measure the line coverage of src/
#   make bench        compare Sluice with other allocators, on a GPU
#   make bench-least  find the least memory that each of them needs
#   make bench-limits  check that each trace fits under every limit above its least, with no GPU
#   make bench-jobs   run whole PyTorch and JAX jobs on stock and on Sluice
#   make bench-sending  time sending weights to another process, on stock and on Sluice
#   make bench-spill  time jobs whose limit is under their peak, beside offloading by hand
#   make bench-share  time processes that share a card which does not hold them all
#   make examples     run the examples with and without Sluice, on a GPU
#   make lint         check format, clang-tidy, Python and the layers
#   make install      install under PREFIX
#   make dist         build a tarball and a wheel that need only glibc 2.17, into dist/
#   make wheel-test   try that wheel with each real PyTorch and no compiler, all of which it downloads
#   make wheel-gpu-test  try the wheel in dist/ with the installed PyTorch, on a GPU
#   make abi          check that the library still serves programs built for the baseline
#   make abi-baseline  make the present library that baseline
#   make clean        remove what was built

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# A suite that shares the card starts several processes itself.
GPU_JOBS ?= $(shell expr \( $(JOBS) + 3 \) / 4)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
UPSTREAM ?= build-upstream
UPSTREAM_FLAGS ?=
LIMITS_FLAGS ?=
OPERATIONS ?= 10000000
SECONDS = 120
RUNS ?= 20
PYTORCH = build-pytorch
TENSORFLOW = build-tensorflow-gpu
DALI = build-dali
CLUSTERS = build-clusters
TRITON = build-triton
CUDF = build-cudf
VLLM = build-vllm
MARKS = gpu
TORCH =

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all configure product demo test-tools test gpu-test bench bench-least lint install clean
.PHONY: upstream-fetch upstream-test
.PHONY: stock-test oversized-test bench-limits bench-sending bench-spill bench-share
.PHONY: python-headers pytorch-test tensorflow-test tensorflow-gpu-test dali-test
.PHONY: cluster-packages cluster-test cluster-gpu-test wheel-test wheel-gpu-test
.PHONY: triton-test cudf-test vllm-test
.PHONY: bench-jobs examples dist abi abi-baseline gpu-stress soak mutants coverage

all: configure
	cmake --build "$(BUILD)" --parallel $(JOBS)

configure:
	@scripts/setup build
	cmake -S . -B "$(BUILD)" $(CMAKE_FLAGS)

product: configure
	cmake --build "$(BUILD)" --parallel $(JOBS) --target sluice_cli

demo: product
	@scripts/setup python
	@python3 scripts/demo.py "$(BUILD)/bin/sluice" bench/traces/video_superres.csv.gz

# Before configuring, which looks for them.
python-headers:
	@scripts/setup python-headers

test-tools: python-headers
	@scripts/setup pytest consumers

test: test-tools all
	cd "$(BUILD)" && ctest --output-on-failure -L gpu --parallel $(GPU_JOBS)
	cd "$(BUILD)" && ctest --output-on-failure -LE gpu --parallel $(JOBS) $(CTEST_FLAGS)

gpu-test: python-headers all
	@scripts/setup pytest
	scripts/gpu-test "$(BUILD)" $(GPU_JOBS)

stock-test: python-headers product
	SLUICE_BUILD="$(BUILD)" python3 -B tests/stock/run_programs.py --runs $(RUNS)
	SLUICE_BUILD="$(BUILD)" python3 -B tests/stock/differential.py --seconds $(SECONDS)

gpu-stress: configure
	cmake --build "$(BUILD)" --parallel $(JOBS) --target stress_tests sluice_cli test_run_spill_stress
	"$(BUILD)/bin/stress_tests" no_word_is_wrong.vmm.mixed.gpu $(SECONDS)
	STRESS_SECONDS=$(SECONDS) "$(BUILD)/bin/sluice" run --limit 1GiB --spill 1GiB --log error -- \
		"$(BUILD)/bin/test_run_spill_stress" libcuda.so.1

PYTEST = SLUICE_BUILD="$(BUILD)" scripts/python -B -m pytest -p no:cacheprovider --skip-status=1

oversized-test: python-headers product
	@scripts/setup pytest
	$(PYTEST) -rA tests/examples -k larger_than_the_card

tensorflow-test: python-headers all
	@scripts/setup pytest
	cmake --build "$(BUILD)" --parallel $(JOBS) --target tensorflow_stand_ins
	scripts/python -B tests/tensorflow/environments.py build-tensorflow
	SLUICE_TENSORFLOW=build-tensorflow $(PYTEST) tests/tensorflow -m "not gpu"

tensorflow-gpu-test: python-headers product
	@scripts/setup pytest
	scripts/python -B tests/tensorflow/gpu_packages.py "$(TENSORFLOW)"
	SLUICE_TENSORFLOW_GPU="$(TENSORFLOW)" $(PYTEST) tests/tensorflow -m gpu

dali-test: python-headers product
	@scripts/setup pytest
	test -d "$(DALI)/nvidia/nvimgcodec" || scripts/python -m pip install --quiet --upgrade \
		--target "$(DALI)" nvidia-dali-cuda130==2.4.0 tifffile
	SLUICE_DALI="$(DALI)" $(PYTEST) tests/dali

# $(call install_list,FOLDER,LIST,PIP_FLAGS). The copy of the list marks an installation that is
# complete, and of these versions.
define install_list
@scripts/setup pytest
cmp -s $(2) "$(1)/requirements.txt" || \
	scripts/python -m pip install --quiet --upgrade --target "$(1)" $(3) --requirement $(2)
cp $(2) "$(1)/requirements.txt"
endef

pytorch-test: python-headers product
	$(call install_list,$(PYTORCH),tests/torch/requirements.txt)
	cmake --build "$(BUILD)" --target torch_runtime_stand_in
	PYTHONPATH="$(abspath $(PYTORCH))" LD_LIBRARY_PATH="$(abspath $(BUILD))/sim/13.0" \
		LD_PRELOAD="$(abspath $(BUILD))/tests/torch/libruntime_stand_in.so" \
		$(PYTEST) tests/torch -m no_kernel

cluster-packages:
	$(call install_list,$(CLUSTERS),tests/clusters/requirements.txt)

cluster-test: python-headers product cluster-packages
	SLUICE_CLUSTERS="$(CLUSTERS)" $(PYTEST) tests/clusters -m "not gpu"

cluster-gpu-test: python-headers product cluster-packages
	SLUICE_CLUSTERS="$(CLUSTERS)" $(PYTEST) tests/clusters -m gpu

# What a program printed is worth more here than the test's own frames.
SERVER_PYTEST = $(PYTEST) -rA --tb=short

triton-test: python-headers product
	$(call install_list,$(TRITON),tests/servers/requirements/triton.txt,--no-deps)
	SLUICE_TRITON="$(TRITON)" $(SERVER_PYTEST) tests/servers/test_triton.py -m "$(MARKS)"

cudf-test: python-headers product
	$(call install_list,$(CUDF),tests/servers/requirements/cudf.txt,--no-deps)
	SLUICE_CUDF="$(CUDF)" $(SERVER_PYTEST) tests/servers/test_cudf.py

vllm-test: python-headers product
	$(call install_list,$(VLLM),tests/servers/requirements/vllm.txt,--no-deps)
	SLUICE_VLLM="$(VLLM)" $(SERVER_PYTEST) tests/servers/test_vllm.py

upstream-fetch:
	@scripts/setup pytest
	scripts/python -B tests/upstream/fetch.py "$(UPSTREAM)"

upstream-test: python-headers product upstream-fetch
	SLUICE_UPSTREAM="$(UPSTREAM)" $(PYTEST) tests/upstream -m gpu
	scripts/python -B tests/upstream/compare.py "$(UPSTREAM)" --sluice "$(BUILD)/bin/sluice" \
		--jobs $(JOBS) $(UPSTREAM_FLAGS)

soak: configure
	@scripts/setup python
	cmake --build "$(BUILD)" --parallel $(JOBS) --target random_tests
	python3 scripts/soak.py "$(BUILD)/bin/random_tests" --operations $(OPERATIONS) --jobs $(JOBS) \
		$(if $(SEED),--seed $(SEED)) $(if $(ONLY),--only "$(ONLY)")

mutants:
	@scripts/setup build python
	python3 scripts/mutants.py --jobs $(JOBS)

coverage: test-tools
	@scripts/setup build python
	python3 scripts/line_coverage.py "$(BUILD)-coverage" --jobs $(JOBS)

bench: python-headers all
	@scripts/setup python
	python3 bench/run.py --build "$(BUILD)" --json "$(BUILD)/bench.json"
	python3 bench/run.py --build "$(BUILD)" --held-out --parts replay --only sluice,torch \
		--json "$(BUILD)/bench-held-out.json"

bench-least: all
	@scripts/setup python
	python3 bench/run.py --build "$(BUILD)" --least --json "$(BUILD)/bench-least.json"

bench-limits: configure
	cmake --build "$(BUILD)" --parallel $(JOBS) --target sluice-limits
	"$(BUILD)/bin/sluice-limits" $(LIMITS_FLAGS) bench/traces/*.csv.gz bench/traces/held_out/*.csv.gz

bench-jobs: python-headers all
	python3 bench/run_jobs.py --build "$(BUILD)" --json "$(BUILD)/bench-jobs.json"

bench-sending: python-headers product
	python3 bench/send_weights.py --build "$(BUILD)"

bench-spill: python-headers all
	python3 bench/spill.py --build "$(BUILD)" --json "$(BUILD)/bench-spill.json"

bench-share: python-headers all
	python3 bench/share.py --build "$(BUILD)" --json "$(BUILD)/bench-share.json"

examples: python-headers all
	python3 examples/run_all.py "$(BUILD)/bin/sluice"

lint:
	@scripts/setup build linters
	scripts/lint "$(BUILD)-lint" $(JOBS)

install: product
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

dist:
	@scripts/setup build dist
	.venv/bin/python scripts/dist.py "$(BUILD)-dist" --jobs $(JOBS) --torch $(TORCH)

WHEEL_PYTEST = SLUICE_WHEEL="$$(ls -t dist/*.whl | head -1)" $(PYTEST) tests/wheel

wheel-test: dist
	@scripts/setup pytest
	SLUICE_WHEEL_TORCH=build-wheel $(WHEEL_PYTEST) -m "not gpu"

wheel-gpu-test:
	@scripts/setup pytest
	$(WHEEL_PYTEST) -m gpu

abi abi-baseline:
	@scripts/setup build abi
	scripts/abi $(if $(filter abi,$@),check,record) "$(BUILD)-abi" $(JOBS)

clean:
	if [ -f "$(BUILD)/CMakeCache.txt" ]; then cmake --build "$(BUILD)" --target clean; fi
