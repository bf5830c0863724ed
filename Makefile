# Each target first installs whatever it needs and the machine lacks.
#
#   make              build everything into build/
#   make demo         replay a real trace with 5% of memory to spare, on a GPU or a simulated card
#   make test         run the tests; those that need a GPU are skipped without one
#   make gpu-test     run only those, and count a skip as a failure
#   make bench        compare Sluice with other allocators, on a GPU
#   make bench-least  find the least memory that each of them needs
#   make lint         check format, clang-tidy, Python and the layers
#   make install      install under PREFIX
#   make clean        remove what was built

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all configure product demo test-tools test gpu-test bench bench-least lint install clean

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
test-tools:
	@scripts/setup pytest consumers

# Tests on a GPU measure the card's free memory, so they run one at a time.
test: test-tools all
	cd "$(BUILD)" && ctest --output-on-failure -L gpu
	cd "$(BUILD)" && ctest --output-on-failure -LE gpu --parallel $(JOBS)

gpu-test: all
	@scripts/setup pytest
	scripts/gpu-test "$(BUILD)"

bench: all
	@scripts/setup python
	python3 bench/run.py --build "$(BUILD)"

bench-least: all
	@scripts/setup python
	python3 bench/run.py --build "$(BUILD)" --least

lint:
	@scripts/setup build linters
	scripts/lint "$(BUILD)-lint" $(JOBS)

install: product
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

clean:
	if [ -f "$(BUILD)/CMakeCache.txt" ]; then cmake --build "$(BUILD)" --target clean; fi
